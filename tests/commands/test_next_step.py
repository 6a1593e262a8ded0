"""Which step a run advises, and that its command is one that weaktag takes."""

import shlex
from pathlib import Path

import pytest

import weaktag
from weaktag.commands.next_step import advice_for
from weaktag.commands.options import AuditOptions, ReviewOptions, TrainOptions
from weaktag.datasets.files import write_records
from weaktag.evaluation.advice import next_step
from weaktag.sources.preparation import prepare


@pytest.mark.parametrize(
    ("facts", "kind", "sentences"),
    [
        ({"clean": 0, "scored": False, "few_terms": ["A"]}, "annotate", 50),
        ({"clean": 21}, "annotate", 30),
        ({"clean": 48, "scored": False}, "score", 100),
        ({"clean": 50, "f1": 0.6, "clean_alone_f1": 0.65, "few_terms": ["A"]}, "clean_alone", 0),
        ({"clean": 50, "f1": 0.6, "clean_alone_f1": 0.61, "few_terms": ["A"]}, "terms", 0),
        ({"clean": 50, "frozen": True}, "annotate", 50),
        ({"clean": 150}, "annotate", 50),
        ({"clean": 195, "frozen": True}, "fine_tune", 0),
        ({"clean": 195}, "ship", 0),
    ],
)
def test_the_first_step_that_applies_is_advised(facts, kind, sentences):
    step = next_step(**{"scored": True} | facts)
    assert (step.kind, step.sentences) == (kind, sentences)


@pytest.fixture
def advised(command, toy, monkeypatch):
    """The command that is advised for a run with these options. It must pass the command line's checks."""
    Path("my text.txt").write_text("We sail to Oslo.\nThey sell rice.\n")
    Path("terms.tsv").write_text("Oslo\tLOC\nrice\tFOOD\n")
    for name, copies in (("few", 1), ("some", 2), ("many", 7)):
        write_records(list(toy.dev.records()) * copies, f"{name}.jsonl")
    monkeypatch.setattr("weaktag.review.server.review", lambda options: None)
    monkeypatch.setattr(weaktag, "train", TrainOptions.of, raising=False)
    monkeypatch.setattr(weaktag, "audit", AuditOptions.of, raising=False)
    for name in ("print_run", "print_audit"):
        monkeypatch.setattr(f"weaktag.cli.tables.{name}", lambda options: prepare(options))

    def advise(*text, alone=0.5, few_terms=(), model=TrainOptions, **options):
        given = model.of(*text, output="run", **options)
        data = prepare(given)
        scores = {"test": {"strict": {"f1": 0.6}}, "clean_alone": {"test": {"strict": {"f1": alone}}}}
        result = {
            **{"seen_in_training": [], "trained_on_dev": bool(given.dev and data.dev), "trained_on_gold": False},
            "scores": scores if given.test else {},
            "labels": {"few_terms": few_terms},
            "model": {"layers": 0},
        }
        line = advice_for(result, data, given, Path("run").resolve())["command"]
        if "--tagger" not in line:
            assert command(*shlex.split(line.replace("ANNOTATED", "few.jsonl"))[1:]).code == 0
        return line.removeprefix("weaktag ")

    return advise


def test_each_step_has_a_command_with_the_users_own_files(advised):
    def weak(**options):
        return advised("my text.txt", dictionary="terms.tsv", **options).replace("'my text.txt'", "TEXT")

    assert weak(algorithm="cupul", settings={"voters": 2}) == "review TEXT --dictionary terms.tsv -o run-review"
    assert weak(clean="few.jsonl") == "audit TEXT --dictionary terms.tsv --clean few.jsonl --sentences 20 -o run-audit"
    assert weak(clean="some.jsonl").endswith("--clean some.jsonl --test ANNOTATED --overwrite -o run")
    for clean in ("clean", "dev"):
        line = weak(**{clean: "some.jsonl"}, test="few.jsonl", alone=0.7)
        assert (
            line.replace(" --dev none", "")
            == "train TEXT --clean-only --clean some.jsonl --test few.jsonl -o run-clean"
        )
    assert weak(clean="some.jsonl", test="few.jsonl", few_terms=["LOC"]).startswith("audit TEXT")
    line = weak(clean="many.jsonl", test="few.jsonl", settings={"cuda_graphs": False, "steps": None})
    assert "--set cuda_graphs=false --set steps=auto --set layers=all" in line and line.endswith("-o run-tuned")
    assert weak(model=ReviewOptions) == "review TEXT --dictionary terms.tsv -o run"


def test_the_clean_sentences_alone_are_read_as_they_were_beside_the_text(advised):
    Path("posts.csv").write_text("id,body\n1,We sail to Oslo.\n")
    annotated = {"text_column": "body", "clean": "some.jsonl", "test": "few.jsonl"}
    assert "--clean-only" in advised("posts.csv", dictionary="terms.tsv", alone=0.7, **annotated)
    assert advised("posts.csv", clean_only=True, **annotated).startswith("audit posts.csv")


@pytest.mark.parametrize("clean", [None, "few.jsonl"])
def test_a_sample_of_a_text_without_gold_is_no_simulation(advised, clean):
    assert "--clean-sentences" not in advised("my text.txt", dictionary="terms.tsv", text_sentences=1, clean=clean)


def test_a_tagger_of_clean_sentences_chooses_the_next_ones(advised):
    rest = "--tagger run --clean few.jsonl --sentences 20 -o run-audit"
    assert advised("my text.txt", clean="few.jsonl") == f"audit 'my text.txt' {rest}"
    assert advised(clean="few.jsonl") == f"audit UNLABELLED_TEXT {rest}"


def test_a_simulation_is_advised_to_simulate_more(advised, toy):
    assert "--gold-terms 3 --clean-sentences 50 -o run-50" in advised(toy.folder / "train.conll", gold_terms=3)


def test_a_pattern_stays_one_word_of_the_command(advised):
    pattern = "LOC=Oslo|$(rm x)';"
    assert shlex.split(advised("my text.txt", pattern=pattern))[2:4] == ["--pattern", pattern]
