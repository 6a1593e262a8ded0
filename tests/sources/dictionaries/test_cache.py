import logging
import os
from dataclasses import astuple

import pytest

import weaktag
from weaktag.sources.dictionaries import cache, dictionary
from weaktag.sources.dictionaries.dictionary import read_dictionary

TERMS = """term\ttype\tid\taction\tregex
oslo\tLOC\t\t\t
Oslo\tLOC\tQ1\t\t
OSLO\tORG\tQ2\t\t
cold\tDISEASE\tD1\t\t
cold\tWEATHER\tW1\t\t
Ålesund\tLOC\tQ3\tkeep\t
\u200b\tLOC\t\t\t
Bergen\tLOC\t\tremove\t
\\d+ km\tLENGTH\tL1\t\ttrue
"""


@pytest.fixture
def parses(monkeypatch, tmp_path):
    """Every dictionary counts as large. The list grows by one each time that one is parsed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(cache, "LEAST_BYTES", 1)
    calls, parsed = [], dictionary._parsed
    monkeypatch.setattr(dictionary, "_parsed", lambda *arguments: calls.append(arguments) or parsed(*arguments))
    (tmp_path / "terms.tsv").write_text(TERMS, encoding="utf-8")
    return calls


def content(read):
    by_lookup = [(read.terms.get(term), read.ids.get(term)) for term in (*read.terms, "oSLO", "Bergen", "zzz", "")]
    whole = list(read.terms.items()), dict(read.ids.items()), len(read.ids), read.typed_ids, read.decisions
    return by_lookup, whole, list(map(astuple, read.patterns)), read.index, read.labels, read.digest


@pytest.mark.parametrize("text", [TERMS, "term\ttype\tregex\n\\d+\tNUMBER\ttrue\n"])
def test_a_second_use_gives_the_same_dictionary_and_messages_without_parsing(parses, caplog, tmp_path, text):
    (tmp_path / "terms.tsv").write_text(text, encoding="utf-8")
    caplog.set_level(logging.INFO, "weaktag")
    first = content(read_dictionary("terms.tsv"))
    said = [(record.levelno, record.message) for record in caplog.records]
    caplog.clear()
    assert content(read_dictionary("terms.tsv")) == first
    assert [(record.levelno, record.message) for record in caplog.records] == said != []
    assert len(parses) == 1


def test_what_a_quiet_caller_did_not_hear_is_still_said_to_the_next(parses, caplog):
    for level in (logging.ERROR, logging.WARNING):
        caplog.set_level(level, "weaktag")
        read_dictionary("terms.tsv")
    assert "its action is 'remove'" in caplog.text


def test_any_change_to_the_content_the_names_the_options_or_the_code_is_noticed(parses, tmp_path, monkeypatch):
    (folder := tmp_path / "lists").mkdir()
    (file := folder / "CITY.txt").write_text("Oslo\n")
    assert read_dictionary(folder).terms == {"Oslo": ("CITY",)}
    before = file.stat()
    file.write_text("Rome\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read_dictionary(folder).terms == {"Rome": ("CITY",)}
    file.rename(folder / "TOWN.txt")
    assert read_dictionary(folder).terms == {"Rome": ("TOWN",)}
    assert read_dictionary(folder, label="LOC").terms == {"Rome": ("LOC",)}
    monkeypatch.setattr(cache, "_code", lambda: "a later release")
    read_dictionary(folder)
    assert len(parses) == 5


def test_a_file_that_is_saved_while_it_is_read_is_not_cached_under_its_earlier_content(parses, tmp_path):
    (file := tmp_path / "CITY.txt").write_text("Oslo\n")
    cache.cached(lambda: file.write_text("Rome\n") and dictionary.Dictionary.of([("Rome", "CITY")]), [file], [])
    assert not (tmp_path / "home" / "dictionaries").exists()


def test_terms_given_in_python_are_cached_by_their_content(parses):
    found = [weaktag.label(["Oslo or Rome"], dictionary={"LOC": [term]}) for term in ("Oslo", "Rome", "Oslo")]
    assert [records[0]["spans"][0]["text"] for records in found] == ["Oslo", "Rome", "Oslo"]
    assert len(parses) == 2


def test_a_damaged_entry_or_an_unwritable_home_only_costs_time(parses, tmp_path, monkeypatch):
    first = content(read_dictionary("terms.tsv"))
    [entry] = (tmp_path / "home" / "dictionaries").iterdir()
    for damaged in (entry.read_bytes().replace(b"Q1", b"Q7"), entry.read_bytes()[:-30], b""):
        entry.write_bytes(damaged)
        assert content(read_dictionary("terms.tsv")) == first
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path / "terms.tsv"))
    assert content(read_dictionary("terms.tsv")) == first


def test_the_entries_that_were_used_longest_ago_make_room(parses, tmp_path, monkeypatch):
    for label in "AB":
        read_dictionary("terms.tsv", label=label)
    entries = list((tmp_path / "home" / "dictionaries").iterdir())
    for entry in entries:
        os.utime(entry, (0, 0))
    monkeypatch.setattr(cache, "MOST_BYTES", 2.5 * entries[0].stat().st_size)
    for label in "ACAB":
        read_dictionary("terms.tsv", label=label)
    assert [arguments[2] for arguments in parses] == list("ABCB")
