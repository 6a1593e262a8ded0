"""The presets against the paper, laid out as its Table 4 is, and their priors against the corpora."""

import pytest

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.datasets.benchmarks import BENCHMARKS

CORPORA = ("conll03-kb", "twitter", "ontonotes", "wikigold", "webpage", "bc5cdr", "qtl")
TABLE_4 = {
    "drop_outside": (0.3, 0.1, 0.3, 0.1, 0.1, 0.3, 0.3),
    "voter_learning_rate": (1e-5,) * 7,
    "epochs": (1, 5, 1, 10, 15, 5, 1),
    "gamma": (20, 10, 0.6, 10, 10, 20, 20),  # OntoNotes's is from the authors' script.
    "stage_epochs": (1, 2, 1, 2, 2, 1, 1),
    "learning_rate": (1e-5, 7e-5, 3e-5, 1e-5, 5e-5, 1e-5, 5e-5),
}
APPENDIX_D = {"batch_size": 32, "voters": 5, "curricula": 5, "tau": 0.5}
SECTION_4 = {"layers": "all", "decoder": "softmax", "threshold": 0.5, "ramp": 0}
CHOSEN_ON_VALIDATION = {"cut": "type", "clamp": "none"}
CROSS_ENTROPY = ("twitter", "ontonotes")
WIKIGOLD = {"PER": 417, "LOC": 379, "ORG": 456, "MISC": 346}
PER_10_000_WORDS = {
    "conll03-kb": {"PER": 315, "LOC": 377, "ORG": 354, "MISC": 155},
    "twitter": dict(zip(BENCHMARKS["twitter"].distant_types, (72, 47, 18, 46, 40, 148, 123, 17, 15, 26), strict=True)),
    "wikigold": WIKIGOLD,
    "webpage": WIKIGOLD,
    "bc5cdr": {"Chemical": 503, "Disease": 504},
    "qtl": {"Trait": 382},
}


@pytest.mark.parametrize("corpus", CORPORA)
def test_a_preset_has_the_papers_settings(corpus):
    expected = {name: row[CORPORA.index(corpus)] for name, row in TABLE_4.items()} | APPENDIX_D | SECTION_4
    expected |= {"exponent": 0 if corpus in CROSS_ENTROPY else 1, "risk": "conf-mpu", "self_training": False}
    expected |= CHOSEN_ON_VALIDATION | ({"ramp": 400} if corpus == "conll03-kb" else {})
    algorithm = make_algorithm("cupul", {"preset": corpus})
    assert {name: getattr(algorithm, name) for name in expected} == expected


@pytest.mark.parametrize("corpus", PER_10_000_WORDS)
def test_a_preset_has_the_authors_priors_and_says_if_they_come_from_gold_labels(ask, corpus):
    expected = PER_10_000_WORDS[corpus]
    outcome = ask("cupul", " ".join(expected), preset=corpus, curricula=1).outcome
    assert {name: round(10_000 * prior) for name, prior in outcome.details["priors"].items()} == expected
    gold = corpus in ("twitter", "wikigold", "webpage")
    assert (outcome.details["gold_priors"], ["gold" in notice for notice in outcome.notices]) == (gold, [True] * gold)


def test_the_priors_for_ontonotes_are_the_frequencies_in_its_validation_set(ask):
    types = "CARDINAL DATE EVENT FAC GPE LANGUAGE LAW LOC MONEY NORP ORDINAL ORG PERCENT PERSON PRODUCT QUANTITY TIME"
    details = ask("cupul", f"{types} WORK_OF_ART", preset="ontonotes").outcome.details
    assert (sum(details["priors"].values()), details["gold_priors"]) == (pytest.approx(0.1232, abs=2e-4), True)
