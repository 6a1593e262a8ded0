"""A source of one's own, written as the manual says and with only what `weaktag.plugin` exports."""

import sys
from pathlib import Path

import pytest

import weaktag
from weaktag.options import DataOptions
from weaktag.sources.preparation import prepare

TITLES = '''
import re

from weaktag.plugin import Found, Source, Span


class AfterTitle(Source):
    """The capitalised words after a title, such as Dr."""

    def label(self, records):
        for record in records:
            matches = re.finditer(r"\\b(?:Dr|Prof)\\.? ((?:[A-Z]\\w+ ?)*[A-Z]\\w+)", record.text)
            yield Found([Span(*match.span(1), self.argument or "PER") for match in matches])
'''
ANNOTATOR = '''
from weaktag.plugin import Found, Source, Span


class Annotator(Source):
    """Like a language model on a budget: it learns from the clean sentences, and reads only the longest text."""

    kind = "labels"

    def prepare(self, texts):
        self.known = {it.text[span.start : span.end]: span.label for it in texts["clean"] for span in it.spans}
        self.chosen = max((record.text for record in texts["input"]), key=len)

    def label(self, records):
        for record in records:
            text, places = record.text, {name: record.text.find(name) for name in self.known}
            spans = [Span(at, at + len(name), self.known[name]) for name, at in places.items() if at >= 0]
            yield Found(spans, unseen=[(text.index("Lima"), len(text))]) if text == self.chosen else None
'''


@pytest.fixture(autouse=True)
def plugins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("titles.py").write_text(TITLES)
    Path("in.txt").write_text("We met Dr Mira Holt in Oslo and Lima\nNobody came\n")
    yield
    for name in ("titles", "mine"):
        sys.modules.pop(name, None)


def found(records):
    return [(span["text"], span["label"]) for record in records for span in record["spans"]]


def test_a_class_in_a_file_labels_alone_or_beside_other_sources(command):
    assert found(command("label", "in.txt", "--source", "titles:AfterTitle").records) == [("Mira Holt", "PER")]
    records = weaktag.label("in.txt", source="titles:AfterTitle=DOCTOR", dictionary={"LOC": ["Oslo"]})
    assert found(records) == [("Mira Holt", "DOCTOR"), ("Oslo", "LOC")]
    assert records[0]["spans"][0]["sources"] == ["titles:AfterTitle=DOCTOR"]


def test_it_adds_to_a_trained_taggers_entities(command, toy_run):
    ended = command("tag", toy_run.folder, "in.txt", "--source=titles:AfterTitle", "--trust=titles:AfterTitle")
    assert ("Mira Holt", "PER") in found(ended.records)


def test_an_installed_source_goes_by_the_name_of_its_entry_point(command):
    Path("titles-1.0.dist-info").mkdir()
    Path("titles-1.0.dist-info/METADATA").write_text("Name: titles\nVersion: 1.0\n")
    Path("titles-1.0.dist-info/entry_points.txt").write_text("[weaktag.sources]\nafter-title = titles:AfterTitle\n")
    ended = command("label", "in.txt", "--source=after-title", "--pattern=X=Dr Mira Holt", "--trust=after-title")
    assert found(ended.records) == [("Mira Holt", "PER")]


def test_a_built_in_source_is_found_in_the_same_way():
    assert found(weaktag.label("in.txt", source="pattern=LOC=Os.o")) == [("Oslo", "LOC")]


def test_a_source_can_see_the_clean_sentences_and_leave_most_text_unseen():
    Path("mine.py").write_text(ANNOTATOR)
    clean = [{"text": "in Oslo", "spans": [[3, 7, "LOC"]]}]
    data = prepare(DataOptions.of("in.txt", source=["mine:Annotator", "titles:AfterTitle"], clean=clean))
    assert [span.label for span in data.train.entities] == ["PER", "LOC"]
    assert [(it["kind"], it["seen"]) for it in data.labelled_by] == [("labels", round(8 / 11, 4)), ("rule", 1)]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("pass", "has no method label"),
        ("kind = 'llm'; label = list", "Unknown kind"),
        ("label = lambda self, records: [Found()]", "one Found, or None, for each record"),
        ("label = lambda self, records: [Found()] * 3", "one Found, or None, for each record"),
        ("label = lambda self, records: [[], []]", "one Found, or None, for each record"),
        ("label = lambda self, records: [Found([Span(0, 99, 'X')])] * 2", "within the text"),
        ("label = lambda self, records: [Found([(0, 2, 'X')])] * 2", "A Span needs"),
    ],
)
def test_a_source_that_breaks_the_protocol_is_told_how(refusal, body, message):
    Path("mine.py").write_text(f"from weaktag.plugin import *\nclass Mine(Source):\n    {body}\n")
    assert message in refusal("label", "in.txt", "--source", "mine:Mine")


@pytest.mark.parametrize(
    ("name", "message"),
    [("patern", "Did you mean pattern"), ("absent:X", "Cannot import the source"), ("titles:Span", "not a subclass")],
)
def test_a_wrong_name_is_refused(refusal, name, message):
    assert message in refusal("label", "in.txt", "--source", name)
