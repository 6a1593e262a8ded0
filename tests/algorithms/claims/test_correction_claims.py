"""What docs/algorithms.md says that `auto` does to the labels."""

import re
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.corrections import (
    ordinary_openers,
    unlabelled_abbreviations,
    with_corrected_spans,
    with_open_edges,
)
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span
from weaktag.models.architecture import Architecture
from weaktag.models.inference import SINGLE
from weaktag.plugin import Task

NAMES = ["We met Acme/ORG", "We met Zenith/ORG"]


def written(*sentences):
    """`New_York/LOC` is a span of two words."""
    records = []
    for sentence in sentences:
        text, spans = "", []
        for part in sentence.split():
            words, _, label = part.replace("_", " ").partition("/")
            spans += [Span(len(text), len(text) + len(words), label)] * bool(label)
            text += f"{words} "
        edges = [match.span() for match in re.finditer(r"\S+", text)]
        records.append(Record(text, edges, [len(edges)], spans))
    return Corpus.of(records, complete=False)


def task_of(corpus):
    network = Architecture(encoder="any", revision="", width=8, depth=12, layers=0, decoder="crf", types=corpus.types)
    return Task(corpus=corpus, dev=None, seed=0, architecture=network, device="cpu", precision="float32")


@pytest.mark.parametrize(
    ("sentences", "doubted"),
    [
        (["The/ORG end", "at the end of the day", *NAMES], 1),
        (["Über/ORG alles", "über und über", *NAMES], 1),
        (["The/ORG end", "at the end", *NAMES], 0),  # As often a name as a word.
        (["See The/ORG", "at the end of the day", *NAMES], 0),
        (["The_Times/ORG said", "at the end of the day", *NAMES], 0),
        (["WHO/ORG said", "who knows who", *NAMES], 0),
        (["The/ORG end", "at the end of the day", NAMES[0]], 0),  # Half of the type's labels.
        (["Lead/DRUG harms", "lead on , lead on", "take aspirin/DRUG", "take Tylenol/DRUG", *NAMES], 0),
        (NAMES, 0),
        (["nothing is labelled"], 0),
    ],
)
def test_a_label_is_doubted_where_only_its_place_gives_an_ordinary_word_a_capital(sentences, doubted):
    assert [span.start for span in ordinary_openers(written(*sentences))] == [0] * doubted


def test_the_user_is_told_which_labels_are_left_out_and_nothing_else_changes():
    corpus = replace(written("The/ORG end", "at the end of the day", *NAMES), outside=(Span(1, 2, "O"),))
    task, [notice] = with_corrected_spans(task_of(corpus))
    assert (task.corpus.entities, task.corpus.outside) == (corpus.entities[1:], corpus.outside)
    assert notice.startswith("1 of the 3 labels") and "'The'" in notice and "mend_labels=false" in notice


@pytest.mark.parametrize(
    ("sentences", "added"),
    [
        (["Wilson_disease/ILL ( WD ) is rare", "WD and wd and WDs"], "WD/ILL WD/ILL"),
        (["in late_Wilson_disease/ILL ( WD ; 3 cases )"], "WD/ILL"),
        (["in serum creatinine/DRUG ( SCr )"], ""),
        (["zidovudine/DRUG ( ZDV , 5 mg )", "ZDV/ILL and ZDV"], "ZDV/DRUG ZDV/DRUG"),
        (["Wilson disease ( WD ) is rare", "flu/ILL"], ""),
        (["Wilson_disease/ILL ( DW ) is rare"], ""),
        (["Wilson_disease/ILL ( IS ) is rare"], ""),  # No word starts with its first letter.
        (["Wilson_disease/ILL ( Wd ) is rare"], ""),
        (["Wilson_disease/ILL ( WD patients )"], ""),
        (["Wilson_disease/ILL ( WILSONDISEASE ) is rare"], ""),
        (["Wilson_or_any_one_of_the_other_diseases/ILL ( WD )"], ""),
        (["Wilson_disease/ILL", "( WD ) is rare", "Wilson_disease/ILL ( WD", ") is rare"], ""),
        (["multiple_sclerosis/ILL ( MS )", *["mass spectrometry ( MS )"] * 2], ""),
        (["mass spectrometry ( MS )", *["multiple_sclerosis/ILL ( MS )"] * 2], "MS/ILL MS/ILL MS/ILL"),
        (["a Wiskott_Aldrich_syndrome/ILL ( WAS )", "WHAT WAS FOUND ?"], "WAS/ILL"),
    ],
)
def test_an_abbreviation_gets_the_type_of_the_label_that_defines_it(sentences, added):
    corpus = written(*sentences)
    found = unlabelled_abbreviations(corpus)
    assert " ".join(f"{corpus.sentences.words[span.start]}/{span.label}" for span in found) == added


def test_abbreviations_keep_a_terms_other_types_yield_to_o_terms_and_are_announced():
    corpus = written("Wilson_disease/ILL ( WD ) and WD")
    corpus = corpus.with_entities([Span(0, 2, "ILL", ("GENE",))], complete=False)
    task, [notice] = with_corrected_spans(task_of(replace(corpus, outside=(Span(6, 7, "O"),))))
    assert task.corpus.entities == (*corpus.entities, Span(3, 4, "ILL", ("GENE",)))
    assert "such as 'WD', add 1 to the 1 labels" in notice


@pytest.mark.parametrize("seed", range(20))
def test_open_edges_agree_with_a_walk_through_each_sentence(seed):
    random = np.random.default_rng(seed)
    parts = ["w", "w", "w", "w/A", "w_w/A", "w/B"]
    corpus = written("w/A w w/B", *(" ".join(random.choice(parts, random.integers(1, 6))) for _ in range(8)))
    text = corpus.sentences
    label = {word: span.label for span in corpus.entities for word in range(span.start, span.end)}
    outside = [word for word in range(2, text.word_count) if word not in label and random.random() < 0.2]
    task = task_of(replace(corpus, outside=tuple(Span(word, word + 1, "O") for word in outside)))
    entity = random.choice([0.29, 0.31], text.word_count)
    entity[1] = 0.31
    risk = make_algorithm("cupul").voters_risk(task)

    target, weight = risk.target[:].numpy().copy(), risk.weight.numpy().copy()
    for words in np.split(np.arange(text.word_count), text.bounds[1:-1]):
        for inside, run in groupby(words, lambda w: w in label or (entity[w] > 0.3 and w not in outside)):
            run = list(run)
            if inside and len({word in label for word in run}) == 2:
                for word in run:
                    if word in label:
                        target[word] = task.head.classes == 1 + task.head.types.index(label[word])
                    else:
                        weight[word] = 0
    opened = with_open_edges(task, risk, entity)
    assert (opened.target[:].tolist(), opened.weight.tolist()) == (target.tolist(), weight.tolist())


def suspecting(*words):
    def answer(number, fit, text):
        emissions = np.zeros((text.word_count, 5))
        emissions[:, 0] = 8
        emissions[list(words), 1 + SINGLE] = 16
        return emissions

    return answer


def test_a_second_round_of_voters_goes_without_the_suspected_neighbours_and_is_the_tagger(ask):
    asked = ask("auto", "A . . . | . A", suspecting(1, 3), layers=0, voters=2)
    left_out = [np.flatnonzero(fit.stages[0].objective.weight == 0).tolist() for fit in asked.fits]
    assert left_out == [[], [], [1], [1]]
    assert [member.checkpoint.key for member in asked.outcome.members] == ["2", "3"]


@pytest.mark.parametrize(("word", "settings"), [(3, {}), (1, {"mend_labels": False})])
def test_there_is_one_round_without_such_neighbours_or_when_asked(ask, word, settings):
    assert len(ask("auto", "A . . . | . A", suspecting(word), layers=0, voters=2, **settings).fits) == 2


@pytest.mark.parametrize(
    ("changes", "settings", "corrected"),
    [
        ({}, {}, True),
        ({}, {"mend_labels": False}, False),
        ({"complete": True}, {}, False),
        ({"soft": (Span(0, 1, "ORG", score=0.9),)}, {}, False),
    ],
)
def test_complete_labels_and_combined_ones_are_left_as_they_are(scripted, changes, settings, corrected):
    corpus = replace(written("The/ORG end", "at the end of the day", *NAMES), **changes)
    runner = scripted(suspecting(9))
    outcome = make_algorithm("auto", {"layers": 0, "voters": 1, **settings}).train(task_of(corpus), runner)
    assert (len(runner.fits), "left out" in outcome.notices[0]) == (1 + corrected, corrected)
    assert (runner.fits[-1].stages[0].objective.group[0] == 0) == corrected
