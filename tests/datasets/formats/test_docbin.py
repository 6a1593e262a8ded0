import random
import sys
import zlib
from dataclasses import replace

import pytest

from weaktag.datasets.files import write_records
from weaktag.datasets.formats import docbin
from weaktag.datasets.spans import Span
from weaktag.datasets.tags import tags_of
from weaktag.datasets.words import segment
from weaktag.errors import WeaktagError


@pytest.fixture(scope="module")
def packed():
    tokens = pytest.importorskip("spacy.tokens", reason="needs the spacy extra")
    from spacy.vocab import Vocab

    whole = tokens.Doc(Vocab(), ["New", "York", "Nato", "!"], [True, True, False, False])
    whole.set_ents([tokens.Span(whole, 0, 2, "city"), tokens.Span(whole, 2, 3, "ORG")])
    partial = tokens.Doc(Vocab(), ["in", "Oslo", "now"])
    partial.set_ents([tokens.Span(partial, 1, 2, "city")], outside=[partial[2:]], default="missing")
    whole.spans["hmm"] = [tokens.Span(whole, 0, 3, "ORG", kb_id="Q7184"), tokens.Span(whole, 1, 2, "city")]
    return tokens.DocBin(docs=[whole, partial]).to_bytes()


def test_missing_is_not_outside(read, packed):
    assert [(record.text, tags_of(record)) for record in read("a.spacy", packed)] == [
        ("New York Nato!", ["B-city", "I-city", "B-ORG", "O"]),
        ("in Oslo now ", ["?", "B-city", "O"]),
    ]


def test_the_tag_column_names_a_group_of_spans(read, packed):
    whole, without_the_group = read("a.spacy", packed, tag_column="hmm")
    assert whole.spans == (Span(0, 13, "ORG", id="Q7184"), Span(4, 8, "city"))
    assert (without_the_group.spans, without_the_group.unknown) == ((), (0, 1, 2))
    with pytest.raises(WeaktagError, match=r"no document has doc\.spans\['hm'\].*one of: ents, hmm"):
        read("a.spacy", packed, tag_column="hm")
    assert read("a.spacy", packed, tag_column="ents") == read("a.spacy", packed)


def test_damage_inside_the_archive_gives_a_clear_error(read, packed):
    generator = random.Random(0)
    refused = 0
    for _ in range(100):
        content = bytearray(zlib.decompress(packed))
        content[generator.randrange(len(content))] = generator.randrange(256)
        try:
            read("a.spacy", zlib.compress(content))
        except WeaktagError:
            refused += 1
    assert refused
    with pytest.raises(WeaktagError, match="damaged"):
        read("a.spacy", packed[:-3])


@pytest.mark.usefixtures("packed")
def test_an_archive_that_unpacks_too_far_is_refused(read, monkeypatch):
    monkeypatch.setattr(docbin, "FREE_EXPANSION", 1000)
    with pytest.raises(WeaktagError, match="unpacks to more than"):
        read("a.spacy", zlib.compress(bytes(1_000_000)))


def test_without_spacy_the_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "srsly", None)
    with pytest.raises(WeaktagError, match=r"\.\[spacy\]"):
        read("a.spacy", b"x")


def test_spacy_reads_what_is_written(tmp_path):
    spacy = pytest.importorskip("spacy", reason="needs the spacy extra")
    record = replace(segment("To  New York. It rains", [Span(4, 12, "LOC")]), unknown=(5,))
    write_records([record], tmp_path / "a.spacy")
    [doc] = spacy.tokens.DocBin().from_disk(tmp_path / "a.spacy").get_docs(spacy.Vocab())
    assert [sentence.text for sentence in doc.sents] == ["To  New York.", "It rains"]
    assert [(entity.text, entity.label_) for entity in doc.ents] == [("New York", "LOC")]
    assert [token.ent_iob_ for token in doc[-2:]] == ["O", ""]
