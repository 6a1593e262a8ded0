"""What docs/algorithms.md says that `auto` does to the labels."""

import re
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
import torch

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.corrections import (
    ordinary_openers,
    unlabelled_abbreviations,
    with_corrected_spans,
)
from weaktag.algorithms.forgiving import half_labelled
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span
from weaktag.models.architecture import Architecture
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
def test_half_labelled_words_agree_with_a_walk_through_each_sentence(seed):
    random = np.random.default_rng(seed)
    kinds, first = random.choice(["labelled", "doubted", "other"], 40), random.random(40) < 0.2
    first[0], expected = True, []
    for sentence in np.split(kinds, np.flatnonzero(first)[1:]):
        for _, run in groupby(sentence, lambda kind: kind == "other"):
            run = list(run)
            expected += [len(set(run)) == 2] * len(run)
    found = half_labelled(*map(torch.from_numpy, (kinds == "labelled", kinds == "doubted", first)))
    assert found.tolist() == expected


@pytest.mark.parametrize(
    ("step", "settings", "left_out"), [(35, {}, []), (36, {}, [0, 1]), (36, {"mend_labels": False}, [])]
)
def test_later_in_a_fit_a_label_leaves_the_loss_with_a_neighbour_that_seems_part_of_it(ask, step, settings, left_out):
    emissions = torch.zeros(6, 5)
    emissions[[2, 4], 0] = 3  # The other unlabelled words, 1 and 3, look like entities.
    emissions.requires_grad_()
    loss = ask("auto", "A . . . | . A", **settings).loss(emissions, step=step)
    assert np.flatnonzero(torch.autograd.grad(loss, emissions)[0].abs().sum(1) == 0).tolist() == left_out


@pytest.mark.parametrize(
    ("changes", "settings", "corrected"),
    [
        ({}, {}, True),
        ({}, {"mend_labels": False}, False),
        ({"complete": True}, {}, False),
        ({"soft": (Span(0, 1, "ORG", score=0.9),)}, {}, True),
    ],
)
def test_complete_labels_are_left_as_they_are(scripted, changes, settings, corrected):
    corpus = replace(written("The/ORG end", "at the end of the day", *NAMES), **changes)
    outcome = make_algorithm("auto", settings).train(task_of(corpus), runner := scripted(None))
    assert any("left out" in notice for notice in outcome.notices) == corrected
    assert (runner.fits[-1].stages[0].objective.log_q[:][0].argmax() == 0) == corrected
