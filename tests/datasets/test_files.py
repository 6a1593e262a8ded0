import io
import json
import random
import sys
import tempfile
from dataclasses import replace
from itertools import count, islice, pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.files import ReadOptions, read_corpus, read_records, write_records
from weaktag.datasets.spans import Span
from weaktag.datasets.tags import tags_of
from weaktag.datasets.words import segment
from weaktag.errors import WeaktagError

seeded = settings(derandomize=True, deadline=None, max_examples=15, database=None)
PIECES = [
    "Oslo",
    "O",
    "7",
    "#",
    "?",
    "-",
    '"',
    ". ",
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "\u2028",
    "\u200b",
    "é",
    "北",
    "🚢",
]
TYPES = ["LOC", "R&D", "big city", "A|B", "B-cell", "病", "O", "7"]


@st.composite
def records(draw):
    text = "".join(draw(st.lists(st.sampled_from(PIECES), max_size=12)))
    edges = sorted(draw(st.sets(st.integers(0, len(text)), max_size=6)))
    spans = []
    for start, end in pairwise(edges):
        labels = draw(st.lists(st.sampled_from(TYPES), max_size=2, unique=True))
        if labels and text[start:end] == text[start:end].strip() and "B-cell" not in labels[1:]:
            spans.append(Span(start, end, labels[0], tuple(labels[1:]), draw(st.sampled_from([None, 0.25]))))
    record = segment(text, spans, draw(st.sampled_from([{}, {"id": 3, "meta": {"by": ["é"]}}])))
    unknown = [index for index, tag in enumerate(tags_of(record)) if tag == "O" and draw(st.booleans())]
    return replace(record, unknown=tuple(unknown))


def round_trip(originals, name, format=None):
    with tempfile.TemporaryDirectory() as folder:
        write_records(originals, Path(folder, name), format)
        return list(read_records(Path(folder, name)))


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.json", "a.parquet"])
@seeded
@given(st.lists(records(), max_size=4))
def test_records_survive_whole(name, originals):
    assert round_trip(originals, name) == originals


@seeded
@given(st.lists(records(), max_size=4))
def test_columns_keep_words_documents_unknown_words_and_alternatives(originals):
    originals = [record for record in originals if record.words]
    again = round_trip(originals, "a.conll")
    assert Corpus.of(again, complete=False).digest == Corpus.of(originals, complete=False).digest
    assert [tag for r in again for tag in tags_of(r)] == [tag for r in originals for tag in tags_of(r)]


@pytest.mark.parametrize(
    ("name", "format"), [("a.jsonl", "doccano"), ("a.jsonl", "prodigy"), ("a.json", "label-studio"), ("out", "brat")]
)
@seeded
@given(st.lists(records(), min_size=1, max_size=4))
def test_annotation_tools_lose_no_span(name, format, originals):
    def essence(records):
        return [(it.text, [(*span.edges, name) for span in it.spans for name in span.labels]) for it in records]

    assert essence(round_trip(originals, name, format)) == essence(originals)


@seeded
@given(st.lists(records(), min_size=1, max_size=4))
def test_a_docbin_keeps_each_spans_first_type_and_the_unknown_words(originals):
    def essence(records):
        return [(it.text, [(span.start, span.end, span.label) for span in it.spans], it.unknown) for it in records]

    pytest.importorskip("spacy", reason="needs the spacy extra")
    assert essence(round_trip(originals, "a.spacy")) == essence(originals)


SAMPLES = {
    "web.tsv": "#FORMAT=WebAnno TSV 3.3\n#T_SP=a.Place|kind\n\n#Text=in Oslo\n1-1\t0-2\tin\t_\n1-2\t3-7\tOslo\tLOC\n",
    "rows.csv": "text,start,end,label\nin Oslo,3,7,LOC\nin Oslo,0,2,X\n",
    "a.txt": "Ferry to Oslo.\n\nIt rains.\n",
    "a.csv": 'id,text,label\n1,"in Oslo","[[3, 7, ""LOC""]]"\n',
    "a.tsv": "id\tword\ttag\n1\tOslo\tB-LOC\n2\twins\tO\n",
    "a.conllu": "# global.columns = ID FORM MISC\n# newdoc\n1\tOslo\tNE=B-LOC\n",
    "a.pubtator": "7|t|In\n7|a|Oslo\n7\t3\t7\tOslo\tLOC\n",
    "a.ann": "T1\tLOC 0 2;3 7\tin Oslo\n#1\tAnnotatorNotes T1\tType: LOC\n",
}
RECORD = replace(segment("🚢 to Oslo. Now", [Span(5, 9, "LOC", ("ORG",), 0.5)]), unknown=(1,), document=0)


def reads_or_refuses(path):
    """Whether the file was refused. What is read must be a sound corpus that can be written."""
    try:
        corpus = read_corpus(path, complete=True)
    except WeaktagError as error:
        assert path.stem in str(error)
        return True
    assert all(span.start < span.end for span in corpus.entities)
    write_records(corpus.records(), path.with_name("out.jsonl"))
    return False


@pytest.mark.parametrize("name", [*SAMPLES, "a.conll", "a.jsonl", "a.parquet", "a.conll.gz"])
def test_damaged_bytes_give_a_clear_error_or_a_sound_corpus(tmp_path, name):
    path = tmp_path / name
    (tmp_path / "a.txt").write_text("in Oslo")
    if name in SAMPLES:
        path.write_text(SAMPLES[name])
    else:
        write_records([RECORD], path)
    assert not reads_or_refuses(path)
    clean, generator, refusals = path.read_bytes(), random.Random(0), 0
    for _ in range(50):
        content = bytearray(clean)
        for _ in range(generator.randint(1, 3)):
            start = generator.randrange(len(content) + 1)
            filler = generator.choices(b'\t\n\r "-,;#|[]{}019OB?\0\xff', k=generator.choice([0, 1, 1, 2]))
            content[start : start + generator.choice([0, 1, 1, 5, 500])] = filler
        path.write_bytes(content)
        refusals += reads_or_refuses(path)
    assert refusals


def mutated(value, generator):
    """The JSON value with one part replaced by a value of another shape."""
    if isinstance(value, dict | list) and value and generator.random() < 0.85:
        key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[key] = mutated(value[key], generator)
        return value
    return generator.choice([None, True, -1, 0, 2.5, 10**30, "", " ", "x", "²", [], [[]], [None], {}, [{}], [[1, 0]]])


@pytest.mark.parametrize(
    "row",
    [
        {"text": "🚢 in Oslo", "label": [[5, 9, "LOC"]], "unknown": [[0, 1]], "document": 1},
        {"text": "in Oslo", "tokens": ["in", "Oslo"], "tags": ["O", "B-LOC"]},
        {"text": "Oslo", "tokens": [{"text": "Oslo"}], "spans": [{"start": 0, "end": 4, "label": "A"}]},
        {"text": "Oslo", "spans": [{"start": 0, "end": 4, "label": "A", "alternatives": ["B"], "score": 1}]},
        {"tokens": ["in", "Oslo"], "entities": [{"type": "A", "start": 1, "end": 2}]},
        {"tokenized_text": ["in", "Oslo"], "ner": [[1, 1, "A"]]},
        {"text": "in Oslo", "start": 3, "end": 7, "label": "A"},
        {"text": "Oslo", "annotation_id": 1, "annotator": 1, "label": [{"start": 0, "end": 4, "labels": ["A"]}]},
        ["in Oslo", {"entities": [[3, 7, "A"]], "other": [{"from": 0, "to": 2}]}],
        {"data": {"text": "Oslo"}, "annotations": [{"result": [{"value": {"start": 0, "end": 4, "labels": ["A"]}}]}]},
    ],
)
def test_misshapen_json_gives_a_clear_error_or_a_sound_corpus(tmp_path, row):
    path, generator, refusals = tmp_path / "a.jsonl", random.Random(0), 0
    for _ in range(50):
        path.write_text(json.dumps(mutated(row, generator)))
        refusals += reads_or_refuses(path)
    assert refusals


def test_plain_text_gives_a_record_for_every_line(tmp_path, capsys):
    (tmp_path / "a.txt").write_bytes("\ufeffgo  to Oslo\r\n\r\n \nA\u2028B\x0cC".encode())
    write_records(read_records(tmp_path / "a.txt"), None)
    rows = map(json.loads, capsys.readouterr().out.splitlines())
    assert list(rows) == [{"text": text, "spans": []} for text in ("go  to Oslo", "", " ", "A\u2028B\x0cC")]


@pytest.mark.parametrize(
    "text",
    ["I sail\nI row\n", "O brave new world\n", "Who sails ?\nWho rows ?\n", "An E-mail came\n", "Oslo\nBergen\n"],
)
def test_short_prose_is_not_taken_for_columns(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert [record.text for record in read_records(tmp_path / "a.txt")] == text.splitlines()


def test_the_format_option_overrides_the_content(tmp_path):
    (tmp_path / "a.txt").write_text("Oslo B-LOC\n")
    assert [record.text for record in read_records(tmp_path / "a.txt", ReadOptions("TEXT"))] == ["Oslo B-LOC"]
    with pytest.raises(WeaktagError, match="Did you mean doccano"):
        read_records(tmp_path / "a.txt", ReadOptions("docano"))


@pytest.mark.parametrize("unit", [b"to Oslo\n", b"to O\nOslo B-LOC\n\n", b'{"text": "to Oslo"}\n'])
def test_endless_standard_input_streams(monkeypatch, unit):
    class Endless(io.RawIOBase):
        calls = count()

        def readable(self):
            return True

        def readinto(self, buffer):
            assert next(self.calls) < 20_000
            buffer[: len(unit)] = unit
            return len(unit)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Endless())))
    assert [record.text for record in islice(read_records("-"), 2)] == ["to Oslo"] * 2


def test_a_folder_is_read_in_order_with_its_documents_apart(tmp_path):
    for name in ("b.conll", "a.conll", ".hidden.conll", "README.txt"):
        (tmp_path / name).write_text(f"-DOCSTART- O\n\n{name} O\n\nagain O\n")
    found = [(record.fields["file"], record.document) for record in read_records(tmp_path)]
    assert found == [("a.conll", 0), ("a.conll", 0), ("b.conll", 1), ("b.conll", 1)]


def test_a_folder_never_mixes_test_files_into_training(tmp_path):
    for name in ("train.conll", "test.conll"):
        (tmp_path / name).write_text("Oslo B-LOC\n")
    with pytest.raises(WeaktagError, match="both training and evaluation"):
        read_corpus(tmp_path, complete=False)


@pytest.mark.parametrize("name", ["a.txt", "a.conll", "a.jsonl", "a.csv"])
def test_a_missing_or_empty_file_is_named(tmp_path, name):
    with pytest.raises(WeaktagError, match=f"{name} does not exist"):
        read_records(tmp_path / name)
    (tmp_path / name).write_text("\n \n")
    with pytest.raises(WeaktagError, match=f"{name} is empty"):
        read_corpus(tmp_path / name, complete=False)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.conll.gz"])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, name):
    def failing():
        yield RECORD
        raise WeaktagError("bad input")

    (tmp_path / name).write_text("old")
    with pytest.raises(WeaktagError, match="bad input"):
        write_records(failing(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["a.pubtator", "a", "file/a.jsonl"])
def test_a_destination_that_cannot_be_written_is_refused(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(WeaktagError, match="Cannot write"):
        write_records([RECORD], tmp_path / name)


def test_a_link_that_a_folder_does_not_follow_is_counted(tmp_path, caplog):
    for name in ("notes", "more"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text("in Oslo")
    (tmp_path / "notes/more").symlink_to("../more")
    (tmp_path / "notes/b.txt").symlink_to("gone.txt")
    assert len(list(read_records(tmp_path / "notes"))) == 1
    assert "2 links passed over" in caplog.text


def test_a_brat_folders_readme_is_a_text_only_if_it_is_annotated(tmp_path):
    for name in ("a.txt", "a.ann", "README.txt", "license.txt", "license.ann"):
        (tmp_path / name).write_text("in Oslo" if name.endswith(".txt") else "")
    assert [record.fields["id"] for record in read_records(tmp_path)] == ["a", "license"]
