import json

import pytest

import weaktag
from weaktag.errors import WeaktagError
from weaktag.sources.dictionaries.dictionary import read_dictionary
from weaktag.sources.dictionaries.patterns import Pattern, check_patterns


@pytest.mark.parametrize(
    "expression",
    [
        "(a{999}){999}",
        "(?:(?:a{80,}?){80,90}+){80}",
        "(" * 18 + "a" + "+)" * 18,
        "(?:" * 12 + "a" + "{2}b)" * 12,
        "(?x) (a{ 9 9 9 }) # a comment )\n { 9 9 9 }",
        "(a{999})(?#a comment){999}",
        r"(a{999}[)]\)){999}",
        "a{10000}",
    ],
)
def test_a_pattern_that_compiles_to_millions_of_parts_is_refused(expression):
    with pytest.raises(WeaktagError, match=r"(?s)here: .* 10,000 times or more"):
        check_patterns([Pattern(expression, "X", "here")])


@pytest.mark.parametrize(
    "expression",
    [
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{16}|[A-Z]{2}\d{22}",
        r"((a{0,999}){1,999}){0,999}",
        r"[ACGT]{9999}",
        r"\N{DIGIT ONE}\{99999\}[{99999}]",
        "(" + "|".join(f"name{number}" for number in range(1000)) + ")+",
    ],
    ids=lambda expression: expression[:20],
)
def test_long_and_optional_repetitions_are_accepted(expression):
    check_patterns([Pattern(expression, "X", "here")])


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        ([{"regex": "(a{999}){999}"}], "entry 1: .* it repeats"),
        ([{"pattern": [{"TEXT": {"REGEX": "(a{999}){999}"}}]}], "entry 1: .* it repeats"),
        ([{"regex": f"(a{{300}}){{300}}{number}"} for number in range(500)], "entry 12: .* the patterns up to here"),
    ],
)
def test_a_files_patterns_are_limited_alone_and_together(tmp_path, patterns, message):
    (tmp_path / "d.json").write_text(json.dumps([{"label": "X", **pattern} for pattern in patterns]))
    with pytest.raises(WeaktagError, match=message):
        read_dictionary(tmp_path / "d.json")


def test_among_many_patterns_each_finds_its_own_and_a_slow_one_is_named(monkeypatch):
    entries = [{"label": "CODE", "regex": rf"{letter}\d+"} for letter in "ABC"]
    entries.append({"label": "ROOM", "pattern": [{"LOWER": {"REGEX": "^r.*m$"}}]})
    found = weaktag.label(["C3 in Room A1", "", "Nothing"], dictionary=entries)
    assert [[span["text"] for span in record["spans"]] for record in found] == [["C3", "Room", "A1"], [], []]
    monkeypatch.setattr("weaktag.sources.dictionaries.patterns.FREE_SECONDS", 0.01)
    with pytest.raises(WeaktagError, match=r"the pattern \(a\|aa\)\+\$ was stopped"):
        weaktag.label(["a" * 60 + "!"], dictionary=[*entries, {"label": "SLOW", "regex": "(a|aa)+$"}])
