"""Results files, and the tables and leaderboards that are made of them."""

import csv
import io
import json
import shutil
import subprocess
from html import escape

import numpy as np
import pytest
from markdown_it import MarkdownIt

from weaktag.datasets import benchmarks
from weaktag.datasets.files import read_corpus
from weaktag.evaluation.scores import sentence_counts

PLAIN = {"encoder": "base", "layers": 0, "decoder": "softmax", "clean": 0}
ODD = r"=a|b_ *c* <i>&amp; [d](e) `f` $5% #{g}~^\ --"


def result(method, right, corpus="news", seed=0, gold=(1,) * 100, **protocol):
    """Of a method that finds the entities of the first `right` sentences, and as many wrong ones as it misses."""
    correct = [count * (number < right) for number, count in enumerate(gold)]
    share = sum(correct) / sum(gold)
    return {
        **{"kind": "weaktag result", "format": 1, "corpus": corpus, "scored_on": f"{corpus}:test", "method": method},
        **{"seed": seed, "f1": share, "precision": share, "recall": share, "entities": sum(gold)},
        "protocol": PLAIN | protocol,
        "counts": {"correct": correct, "predicted": list(gold), "gold": list(gold)},
    }


def published(method, f1, corpus="news"):
    keys = {"corpus": corpus, "scored_on": f"{corpus}:test", "method": method, "paper": "Ito 2020", "f1": f1}
    return {"kind": "weaktag result", "format": 1, **keys}


@pytest.fixture
def saved(tmp_path):
    def save(*results):
        (tmp_path / "r.jsonl").write_text("".join(json.dumps(each) + "\n" for each in results))
        return "r.jsonl"

    return save


def grid(markdown):
    rows = (line[1:-1].split("|") for line in markdown.splitlines() if line.startswith("| "))
    return [[cell.strip() for cell in row] for row in rows]


def test_the_best_is_bold_and_the_others_are_tested_against_it(command, saved):
    seeds = [result(name, right + 4 * seed, seed=seed) for name, right in (("a", 80), ("b", 79)) for seed in (0, 1)]
    others = [result("c", 60), result("d", 70) | {"counts": None}, result("all", 95, gold_labels=True)]
    ended = command("table", saved(published("b", 0.9915), published("b", 0.5, "other"), *seeds, *others))
    assert [[row[0], row[1], row[-1]] for row in grid(ended.out)] == [
        ["Method", "Published in", "news"],
        ["a", "", "**82.0 ± 2.8 (2)**"],
        ["b", "", "81.0 ± 2.8 (2) ≈"],
        ["b", "Ito 2020", "99.15"],
        ["c", "", "60.0 (1) ↓"],
        ["d", "", "70.0 (1)"],
        ["all (upper bound)", "", "95.0 (1)"],
    ]
    assert "not tested against" in ended.out


def test_the_bootstrap_is_paired(command, saved):
    """One more right sentence is missing from a resample of 100 with a probability of 0.99 ** 100."""
    rows = list(csv.DictReader(io.StringIO(command("table", saved(result("a", 51), result("b", 50)), "--to=csv").out)))
    assert (rows[0]["news F1"], rows[0]["news marks"]) == ("51.00", "best")
    assert float(rows[1]["news p"]) == pytest.approx(0.99**100, abs=0.04)


def test_a_difference_in_protocol_is_a_column_and_what_is_shared_is_a_note(command, saved):
    results = [result("simple", 70, decoder="crf"), result("cupul", 60), result("cupul", 90, layers="all", clean=20)]
    results += [result("cupul", 8, "tweets", gold=[1] * 10, encoder="other", layers="all", clean=50, gold_priors=True)]
    said = command("table", saved(*results)).out
    assert grid(said) == [
        ["Method", "Layers", "Decoder", "Clean sentences", "news", "tweets", "Mean"],
        ["simple", "frozen", "crf", "0", "70.0 ↓", "", ""],
        ["cupul", "frozen", "softmax", "0", "60.0 ↓", "", ""],
        ["cupul", "all", "softmax", "20 or 50", "**90.0**", "80.0 †§", "85.0 †"],
    ]
    assert "Encoder: base on news; other on tweets." in said and "§ Scored on fewer than 50 entities" in said


def test_names_stay_text_in_every_format(command, saved, tmp_path):
    file = saved(result(f"{ODD}\nx", 5, corpus=ODD, encoder=ODD), result("[b", 4, corpus=ODD))
    markdown = MarkdownIt().enable(["table", "strikethrough"])
    assert f"<td>{escape(ODD)} x</td>" in markdown.render(command("table", file).out)
    header, first, _ = csv.reader(io.StringIO(command("table", file, "--to=csv").out))
    assert (header[5], first[0], first[1]) == (f"'{ODD} F1", f"'{ODD} x", f"'{ODD}")
    latex = command("table", file, "--to=latex").out
    assert r"=a\textbar{}b\_ {*}c{*} \textless{}i\textgreater{}\&amp; {[}d](e) {`}f{`} \$5\% \#\{g\}" in latex
    assert r"\textasciitilde{}\textasciicircum{}\textbackslash{} -{}- x &" in latex
    command("leaderboard", file, "-o", ".")
    assert f"<h2>{escape(ODD)}</h2>" in markdown.render((tmp_path / "leaderboard.md").read_text())
    assert "<i>" not in (tmp_path / "leaderboard.html").read_text()
    if shutil.which("pdflatex"):
        opening = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        (tmp_path / "paper.tex").write_text(f"{opening}\n{latex}\\end{{document}}")
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, stdin=subprocess.DEVNULL)


def test_the_leaderboard_has_a_best_under_each_protocol(command, refusal, saved, tmp_path):
    results = [result("a", 50), result("b", 60), result("a", 80, clean=20), result("b", 70, clean=20)]
    file = saved(published("c", 0.9), *results)
    for _ in range(2):
        assert command("leaderboard", file, "-o", "site").code == 0
    _, *groups = (tmp_path / "site/leaderboard.md").read_text().split("### ")
    assert {group.splitlines()[0]: [row[:2] for row in grid(group)[1:]] for group in groups} == {
        "base, frozen, 20 clean sentences": [["a", "**80.0**"], ["b", "70.0 ↓"]],
        "base, frozen, no clean sentences": [["b", "**60.0**"], ["a", "50.0 ↓"]],
        "Published, each under its own protocol": [["c", "90.0"]],
    }
    assert (tmp_path / "site/leaderboard.html").read_text().count("<b>") == 2
    (tmp_path / "leaderboard.md").write_text("Mine")
    assert "weaktag did not write it" in refusal("leaderboard", file, "-o", ".")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"f1": 0.61}, "f1 is 0.61, but its counts give 0.6"),
        ({"recall": None}, "recall is None, but its counts give 0.6"),
        ({"f1": 60}, "f1 is 60"),
        ({"counts": {"correct": [2], "predicted": [2], "gold": [1]}}, "Sentence 1 has more correct"),
        ({"counts": {"correct": [], "predicted": [2], "gold": [1]}}, "differ in length"),
        ({"protocol": {}}, "A measured result needs"),
        ({"scor": 1}, "scor is 1"),
        ({"seed": 0}, "repeats r.jsonl, line 1"),
        ({"settings": {"tau": 0.9}}, "other settings than in r.jsonl, line 1"),
        (result("b", 5, gold=[2] * 50), "other sentences or gold labels than r.jsonl, line 1"),
        ({"format": 2}, "Upgrade weaktag"),
        ({"kind": "other"}, "is no result"),
    ],
)
def test_a_wrong_line_is_refused_with_its_place(refusal, saved, changes, cause):
    message = refusal("table", saved(result("a", 50), result("a", 60, seed=1) | changes))
    assert "r.jsonl, line 2" in message and cause in message


def test_a_folder_without_results_is_refused(refusal, saved):
    assert "has no results" in refusal("table", ".")
    assert "There are no results" in refusal("leaderboard", saved(), "-o", ".")


def test_the_check_compares_the_counts_with_the_benchmark(command, refusal, saved, toy, monkeypatch):
    corpus = read_corpus(toy.folder / "dev.conll", complete=True)
    monkeypatch.setattr(benchmarks, "load", lambda name: corpus)
    gold = sentence_counts(corpus, [])[:, 2]
    honest = result("a", 9, "wikigold", gold=gold.tolist())
    ended = command("table", saved(honest, published("b", 0.5, "wikigold")), "--check")
    assert ended.code == 0 and "1 result." in ended.err and "Not checked: 1 published figure" in ended.err
    moved = gold + np.eye(len(gold), dtype=int)[0] - np.eye(len(gold), dtype=int)[gold[1:].argmax() + 1]
    for other in (gold[:9], moved):
        file = saved(result("a", 9, "wikigold", gold=other.tolist()))
        assert "was not scored on wikigold:test" in refusal("table", file, "--check")
    assert "has no counts" in refusal("table", saved(honest | {"counts": None}), "--check")
    assert "only a benchmark" in refusal("table", saved(result("a", 9)), "--check")


def suite(method, right, offered, clean, seed=0, sets=9):
    """On the corpus `set N`, the method gets N more sentences right."""
    made = (result(method, right + n, f"set {n}", seed, clean=clean) for n in range(sets))
    return [it | {"corpus": f"{it['corpus']} clean_sentences={offered}", "sweep": f"{method}.yaml"} for it in made]


def test_many_corpora_are_rows_with_a_mean_for_each_method_and_number_of_clean_sentences(command, saved):
    results = [*suite("a", 40, 0, 0), *suite("a", 42, 0, 0, seed=1), *suite("b", 60, 0, 0), *suite("a", 70, 50, 50)]
    rows = grid(command("table", saved(*results, *suite("b", 60, 50, 0, sets=8))).out)
    assert [row[0] for row in rows[2:]] == [*(f"set {n}" for n in range(9)), "Mean"]
    assert [*rows[:3], rows[-1]] == [
        ["Method", "a", "b", "a", "b"],
        ["Clean sentences", "0", "0", "50", "0 of 50"],
        ["set 0", "41.0 ± 1.4 (2) ↓", "**60.0 (1)**", "**70.0 (1)**", "60.0 (1) ↓"],
        ["Mean", "45.0 ± 1.4", "**64.0**", "74.0", ""],
    ]


def test_the_points_of_a_curve_have_no_mean(command, saved):
    points = [result("a", terms) | {"corpus": f"news gold_terms={terms}"} for terms in (5, 20)]
    assert grid(command("table", saved(*points)).out)[1] == ["a", "5.0", "20.0"]


def test_a_sweep_with_many_corpora_is_one_section_of_the_leaderboard(command, saved, tmp_path):
    results = [result("a", 5), *suite("a", 40, 0, 0), *suite("b", 60, 0, 0), *suite("a", 70, 50, 50)]
    command("leaderboard", saved(*results), "-o", ".")
    _, many, one = (tmp_path / "leaderboard.md").read_text().split("\n## ")
    assert (many.splitlines()[0], one.splitlines()[0]) == ("The corpora of a.yaml", "news")
    assert [row for row in grid(many) if row[0] in ("Method", "Mean")] == [
        *(["Method", "b", "a"], ["Mean", "**64.0**", "44.0"]),
        *(["Method", "a"], ["Mean", "74.0"]),
    ]
    assert "<td><b>64.0</b></td>" in (tmp_path / "leaderboard.html").read_text()
