import csv
import json
import re
from pathlib import Path

import pytest

import weaktag
from weaktag.datasets.files import record_json

LONG = "Restaurant_Name_of_the_<i>Establishment"


@pytest.fixture(scope="module")
def runs(toy, tiny_encoder, tmp_path_factory):
    """Two runs, of which the second has lost the term `cheese`, retyped `soup` and gained `Rome`."""
    folder, texts = tmp_path_factory.mktemp("compared"), [record.text for record in toy.train.records()]
    terms = {
        "a": {"FOOD": ["cheese", "soup", "bread"], "LOC": ["Oslo"], LONG: ["market"]},
        "b": {"FOOD": ["bread"], "LOC": ["Oslo", "Rome", "soup"], LONG: ["market"]},
    }
    options = {"algorithm": "simple", "encoder": tiny_encoder, "runner": "local", "test": toy.folder / "dev.conll"}
    return [
        weaktag.train(texts, folder / name, dictionary=terms[name], settings={"steps": steps}, **options)
        for name, steps in (("a", 80), ("b", 81))
    ]


def test_a_comparison_has_the_runs_own_scores_and_says_why_a_string_was_lost(command, runs, toy):
    arguments = ["compare", *(run.folder for run in runs), toy.folder / "dev.conll"]
    compared = json.loads(command(*arguments, "--json").out)
    assert [compared["f1_a"], compared["f1_b"]] == [run.result["scores"]["test"]["strict"]["f1"] for run in runs]
    lost = {group["text"]: group for group in compared["lost"]}
    assert lost["cheese"]["why"][0] == "Dictionary: FOOD in A, no term in B."
    assert lost["cheese"]["why"][1].endswith("in A, none in B.")
    assert "Rome" in [group["text"] for group in compared["won"]]
    assert [(it["text"], it["was"], it["label"]) for it in compared["retyped"]] == [("soup", "FOOD", "LOC")]
    assert {"name": "steps", "a": 80, "b": 81} in compared["differences"]["settings"]
    assert {it["term"] for it in compared["differences"]["terms"]} == {"cheese", "soup", "Rome"}
    assert "'soup' (FOOD to LOC)  Dictionary: FOOD in A, LOC in B." in command(*arguments).out


def test_plain_text_gives_the_differences_alone(runs):
    compared = weaktag.compare(*(run.folder for run in runs), ["They sell cheese and soup at the market .", ""])
    assert (compared["f1_a"], compared["p_value"], compared["warnings"]) == (None, None, [])
    assert [group["text"] for group in compared["lost"]] == ["cheese"]
    assert "Found only by A" in compared._repr_html_()


def test_a_score_on_training_sentences_is_said_to_be_one(runs, toy):
    records = list(map(record_json, toy.train.records()))
    compared = weaktag.compare(runs[0].folder, runs[0].folder, records, partial=True)
    assert "trained on many of these sentences" in compared["warnings"][0]
    assert "only recall is measured" in compared._repr_html_()


def test_the_page_replaces_only_an_earlier_one(command, refusal, runs):
    Path("new.txt").write_text("They sell cheese .\n")
    Path("mine.html").write_text("<p>notes")
    arguments = ["compare", *(run.folder for run in runs), "new.txt", "-o"]
    assert command(*arguments, "page.html").code == command(*arguments, "page.html").code == 0
    assert "is no comparison" in refusal(*arguments, "mine.html")
    assert "give --json" in refusal(*arguments, "out.json")
    assert "would replace" in refusal(*arguments, runs[0].folder / "report.html")
    assert "is a file" in refusal("compare", runs[0].folder, "new.txt", "new.txt")


def test_the_pages_fit_a_laptop_and_show_markup_as_text(browser, runs, toy, tmp_path):
    weaktag.compare(*(run.folder for run in runs), toy.folder / "dev.conll", output=tmp_path / "page.html")
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    for path, seen in ((tmp_path / "page.html", "no term in B"), (runs[0].folder / "report.html", "weaktag review")):
        page.goto(path.as_uri())
        assert page.evaluate(
            "[...document.querySelectorAll('html, .table')].every(it => it.scrollWidth <= it.clientWidth)"
        )
        assert seen in page.inner_text("main") and LONG in page.inner_text("main")


def test_runs_of_an_earlier_release_are_compared_as_far_as_they_hold_the_facts(command, released):
    released("e37006e")
    compared = weaktag.compare("run", "review", "dev.jsonl", output="page.html")
    assert compared["f1_a"] == json.loads(Path("run/result.json").read_text())["scores"]["dev"]["strict"]["f1"]
    assert compared["differences"]["settings"] and compared["differences"]["terms"] is None
    assert "earlier releases kept none" in compared["notices"][0]
    assert "export-crf is a tagger without its run" in command("compare", "run", "export-crf", "dev.jsonl").out


def test_inner_entities_reach_the_comparison_the_table_and_the_report(command, nested_records, tiny_encoder):
    options = {"algorithm": "simple", "encoder": tiny_encoder, "runner": "local", "test": nested_records(20, seed=1)}
    for decoder in ("softmax", "spans"):
        weaktag.train(clean=nested_records(60), output=decoder, settings={"steps": 60, "decoder": decoder}, **options)
    record = {"id": "r1", "text": "Today Bank of Oslo sells bread .", "spans": [[6, 18, "ORG"], [14, 18, "LOC"]]}
    compared = weaktag.compare("softmax", "spans", [record], output="page.html")
    assert ([group["text"] for group in compared["won"]], compared["lost"]) == (["Oslo"], [])
    assert re.search(r"<mark[^>]*>Bank of <mark[^>]*>Oslo<", Path("page.html").read_text())
    assert "Within another entity" in Path("spans/report.html").read_text()
    Path("new.jsonl").write_text(json.dumps(record))
    command("tag", "spans", "new.jsonl", "-o", "mentions.csv")
    rows = csv.DictReader(Path("mentions.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [(row["record_id"], row["text"]) for row in rows] == [("r1", "Bank of Oslo"), ("r1", "Oslo")]
