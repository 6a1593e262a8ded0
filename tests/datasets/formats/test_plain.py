import textwrap

import pytest

from weaktag.datasets.files import ReadOptions, read_records
from weaktag.errors import WeaktagError

PARAGRAPH = textwrap.fill("The ferry from the old harbour reached New York before the rain began to fall. " * 4, 50)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_paragraph_or_a_file_can_be_the_record(read, end):
    paragraph = PARAGRAPH.replace("\n", end)
    content = f"{end}{paragraph}{end} {end}{end}Short.{end}"
    assert [record.text for record in read("a.txt", content, record="paragraph")] == [paragraph, "Short."]
    assert [record.text for record in read("a.txt", content, record="file")] == [content]


def test_a_folder_of_wrapped_files_suggests_the_option_once(tmp_path, caplog):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text(PARAGRAPH)
    records = list(read_records(tmp_path, ReadOptions(record="file")))
    assert [(record.fields["file"], len(record.sentence_ends)) for record in records] == [("a.txt", 4), ("b.txt", 4)]
    assert "wrapped" not in caplog.text
    list(read_records(tmp_path))
    assert caplog.text.count("2 files with wrapped lines") == caplog.text.count("--record paragraph") == 1


def test_a_sentence_on_each_line_is_not_wrapped(read, caplog):
    read("a.txt", "the ferry reached the old harbour .\n" * 20)
    assert "wrapped" not in caplog.text


def test_the_option_is_refused_where_it_would_do_nothing(read):
    with pytest.raises(WeaktagError, match="applies to plain text"):
        read("a.jsonl", '{"text": "Oslo"}', record="file")
    with pytest.raises(WeaktagError, match="Did you mean paragraph"):
        read("a.txt", "Oslo", record="paragraphs")
