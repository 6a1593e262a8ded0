import numpy as np
import pytest

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.kfold import agreement, split_into_folds
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.spans import Span
from weaktag.errors import WeaktagError
from weaktag.models.training.fit import FitResult


def corpus_of(documents):
    records = [Record("a b", [(0, 1), (2, 3)], [2], [Span(0, 1, "X")], document=document) for document in documents]
    return Corpus.of(records, complete=False)


class Telltale:
    """Its models take every word for an entity in the sentences they trained on, and for O in all others."""

    def __init__(self):
        self.fits = []

    def run(self, fits):
        self.fits += fits
        return [self.result(fit) for fit in fits]

    def result(self, fit):
        if fit.predict is None:
            return FitResult("", {}, {})
        seen = np.repeat(np.isin(fit.predict, fit.subset), fit.text.lengths[fit.predict])
        return FitResult("", {}, {"predicted.emissions": np.float32(20) * np.stack([~seen, seen], axis=1)})


@pytest.mark.parametrize("name", ["kfold-soft", "kfold-hard"])
@pytest.mark.parametrize("folds", [2, 3, 7])
def test_a_sentences_q_never_comes_from_a_model_that_saw_it(name, folds):
    algorithm = make_algorithm(name, {"encoder": "bilstm", "decoder": "softmax", "folds": folds, "rounds": 3})
    runner = Telltale()
    algorithm.train(algorithm.task(corpus_of([None] * 20), None, 0, "cpu"), runner)
    assert len(runner.fits) == 3 * folds + 1
    for fit in runner.fits[folds:]:
        assert fit.stages[0].objective.log_q[:].argmax(1).tolist() == [1, 0] * 20
    for start in range(0, 3 * folds, folds):
        a_round = runner.fits[start : start + folds]
        assert sorted(np.concatenate([fit.predict for fit in a_round])) == list(range(20))
        assert all(fit.start is None and not set(fit.subset) & set(fit.predict) for fit in a_round)


def test_a_single_document_is_split_by_sentence():
    assert [len(fold) for fold in split_into_folds(corpus_of([7] * 6), 2, seed=0)] == [3, 3]


def test_more_folds_than_sentences_are_refused():
    with pytest.raises(WeaktagError, match="folds=4, but the training text has 3 sentences"):
        split_into_folds(corpus_of([None] * 3), 4, seed=0)


def test_agreement_falls_with_predictions_that_find_no_more_known_spans():
    known = [Span(0, 1, "X"), Span(2, 3, "X", ("Y",))]
    assert agreement(known, [Span(0, 1, "X"), Span(2, 3, "Y")])["agreement"] == 1
    assert agreement(known, [Span(0, 1, "X"), Span(2, 3, "Y"), Span(4, 5, "X"), Span(6, 7, "X")])["agreement"] == 0.5
    assert agreement(known, [Span(0, 1, "X"), Span(2, 4, "X")])["agreement"] == 0.25


def test_hard_and_soft_share_round_0(trained, runner):
    trained("kfold-soft", rounds=1, steps=3)
    trained("kfold-hard", rounds=1, steps=3)
    assert len(runner.results) == 4


def test_rounds_stop_by_themselves_and_recover_missing_entities(trained, toy):
    _, outcome, soft = trained("kfold-soft")
    assert soft["strict"]["f1"] > 0.85
    assert 2 <= len(outcome.details["rounds"]) < 8
    completed = {(span.start, span.end, span.label) for span in outcome.completed}
    assert completed > {(span.start, span.end, span.label) for span in toy.train.entities}
    assert all(0 < span.score <= 1 for span in outcome.completed)
