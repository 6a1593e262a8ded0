from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.risks import ClassRisk
from weaktag.algorithms.task import known_tags, labels_as_given
from weaktag.datasets.spans import Span
from weaktag.models.features import Sample
from weaktag.models.heads import ChainHead, SoftmaxHead
from weaktag.models.objectives import Scores
from weaktag.sources.label_model import Overlaps

spans = st.builds(
    lambda start, size, label: Span(start, start + size, label),
    st.integers(0, 3),
    st.integers(1, 3),
    st.sampled_from("AB"),
)


@given(st.lists(spans, min_size=1, max_size=5), st.booleans())
def test_soft_rows_are_the_mean_tags_of_every_set_of_spans(candidates, bioes):
    tags, sets = (ChainHead if bioes else SoftmaxHead)(("A", "B")), []
    for chosen in product([False, True], repeat=len(candidates)):
        members = [span for span, taken in zip(candidates, chosen, strict=True) if taken]
        if len({word for it in members for word in range(it.start, it.end)}) == sum(
            it.end - it.start for it in members
        ):
            known = tags.known(members, 6)
            known[:, 0] = ~known.any(1)
            sets.append(known)
    edges = np.array([(span.start, span.end) for span in candidates]).T
    scores = Overlaps(*edges).marginals(np.zeros(len(candidates)))
    rows, codes = tags.soft_rows((replace(it, score=p) for it, p in zip(candidates, scores, strict=True)), 6)
    assert rows[codes] == pytest.approx(np.mean(sets, axis=0), abs=1e-5)


def test_the_risk_of_soft_labels_is_the_mean_risk_of_the_hard_ones():
    scores = Scores(torch.tensor([[0.3, -1.0, 2.0]]), torch.tensor([True]), torch.tensor(0))

    def risk(target):
        return ClassRisk(target[None], torch.tensor([1]), torch.tensor([2.0]), 0.7, 0).loss(scores)

    soft = torch.tensor([0.2, 0.5, 0.3])
    assert risk(soft) == pytest.approx(sum(p * risk(tag) for p, tag in zip(soft, torch.eye(3).bool(), strict=True)))


def test_labels_reach_an_algorithm_and_a_sample_keeps_them_at_their_words(toy, tiny_encoder):
    bounds = toy.train.sentences.bounds.tolist()
    outside, soft = Span(bounds[3] - 1, bounds[3] + 1, "O"), Span(bounds[5], bounds[5] + 1, "FOOD", score=0.25)
    corpus = replace(toy.train, outside=(outside,), soft=(Span(0, 1, "LOC", score=0.5), soft))
    assert len({toy.train.digest, corpus.digest, replace(corpus, soft=()).digest}) == 3
    sample = Sample(corpus, np.arange(3, 100), 1, 1).corpus
    task = make_algorithm("simple", {"encoder": tiny_encoder}).task(sample, None, 0, "cpu")
    assert known_tags(task)[:2].tolist() == [[True, False, False], [False, False, False]]
    q = labels_as_given(task)[:].exp()
    assert q[bounds[5] - bounds[3]].tolist() == pytest.approx([0.75, 0.25, 0])
    assert int((q[:, 0] < 1).sum()) == 1


@pytest.mark.parametrize(
    ("name", "settings"),
    [("auto", {"effort": "quick", "voters": 1, "gamma": 10}), ("cupul", {"voters": 1, "curricula": 1, "gamma": 10})],
)
def test_words_known_to_be_o_outweigh_fewer_labels_and_unknown_words_do_not(trained, toy, name, settings):
    words = toy.train.sentences.words.to_pylist()
    places = [at for at, word in enumerate(words) if word == "Paris"]
    entities = [it for it in toy.train.entities if it.start not in places] + [
        Span(at, at + 1, "LOC") for at in places[::3]
    ]
    partly = toy.train.with_entities(sorted(entities, key=lambda span: span.start), complete=False)
    vetoed = replace(partly, outside=tuple(Span(at, at + 1, "O") for at in places if at not in places[::3]))

    def found(corpus):
        task, outcome, _ = trained(name, corpus, **settings | ({"dev_use": "none"} if name == "auto" else {}))
        entities = task.head.decode([it.evaluated() for it in outcome.members], toy.dev.sentences)
        return [toy.dev.sentences.words[span.start].as_py() for span in entities]

    before, after = found(partly), found(vetoed)
    assert after.count("Paris") < before.count("Paris") / 2
    assert "Rome" in after
