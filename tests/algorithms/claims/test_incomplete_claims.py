"""What Jie et al. and our docs say that each method for incomplete annotations does."""

import math

import numpy as np
import pytest

from weaktag.algorithms.catalogue import algorithm_class
from weaktag.datasets.spans import Span
from weaktag.models.inference import FORBIDDEN

SOFTMAX = {"decoder": "softmax"}


def believing(*models):
    """Each fit's model gives each word the listed probability of being A. The last model serves for later fits."""

    def answer(number, fit, text):
        entity = np.array(models[min(number, len(models) - 1)], dtype=float).clip(1e-6, 1 - 1e-6)
        return np.log(np.stack([1 - entity, entity], axis=1))

    return answer


@pytest.mark.parametrize("name", ["simple", "complete"])
@pytest.mark.parametrize("decoder", ["softmax", "crf"])
def test_simple_takes_an_unlabelled_word_for_o(ask, name, decoder):
    assert ask(name, "A . | . B", decoder=decoder).favoured() == "A . . B"


def test_only_complete_is_given_gold_labels_and_only_simple_has_no_crf():
    names = ["simple", "complete", "mcrf", "partial-perceptron", "transductive-perceptron", "kfold-hard", "kfold-soft"]
    assert [name for name in [*names, "cupul", "auto"] if algorithm_class(name).uses_gold] == ["complete"]
    assert [
        name for name in names if (algorithm_class(name).decoder or algorithm_class(name).flat_decoder) != "crf"
    ] == ["simple"]


def test_mcrf_sums_over_every_completion(ask):
    assert 3 * ask("mcrf", ". A .").loss(np.zeros((3, 5))).item() == pytest.approx(math.log(13 / 4))


def test_the_partial_perceptron_corrects_only_labelled_words(ask):
    asked = ask("partial-perceptron", "A A .", **SOFTMAX)
    assert 3 * asked.loss([[2, 0], [0, 1], [0, 5]]).item() == pytest.approx(2)


@pytest.mark.parametrize(("costs", "loss"), [({}, 3 + 0.1), ({"labelled_cost": 4, "unlabelled_cost": 0.5}, 6 + 0.4)])
def test_the_transductive_perceptron_wants_a_margin_that_is_smaller_at_unlabelled_words(ask, costs, loss):
    asked = ask("transductive-perceptron", "A . .", **SOFTMAX, **costs)
    assert 3 * asked.loss([[2, 0], [0, 0.1], [3, 0]]).item() == pytest.approx(loss)


@pytest.mark.parametrize(
    ("name", "settings", "q"),
    [
        ("kfold-soft", {}, [1, 0.7, 0.4, 1]),
        ("kfold-hard", {}, [1, 1, 0, 1]),
        ("kfold-soft", {"q": "hard"}, [1, 1, 0, 1]),
    ],
)
def test_soft_q_is_the_held_out_marginals_and_hard_q_the_best_path(ask, name, settings, q):
    asked = ask(name, "A . | . A", believing([0.1, 0.7, 0.4, 0]), rounds=1, **SOFTMAX, **settings)
    assert 4 * asked.pull()[:, 1] + 0.5 == pytest.approx(q, abs=1e-5)


@pytest.mark.parametrize("name", ["kfold-soft", "kfold-hard"])
def test_a_known_span_constrains_the_q_of_its_neighbour(ask, name):
    def one_long_entity(number, fit, text):
        return np.tile([[0, 9, 0, 0, 0], [2, 0, 0, 9, 0]], (2, 1))  # B then E, or failing that O.

    assert ask(name, "A . | . .", one_long_entity, rounds=1).favoured() == "A . A A"


@pytest.mark.parametrize("name", ["kfold-soft", "kfold-hard"])
def test_round_0_is_simple_and_each_later_fit_has_the_q_of_the_round_before(ask, name):
    first, second = [1, 1, 0, 0], [1, 0, 1, 0]
    asked = ask(name, "A . | . .", believing(first, first, second), rounds=2, **SOFTMAX)
    assert [asked.favoured(fit) for fit in range(5)] == ["A . . ."] * 2 + ["A A . ."] * 2 + ["A . A ."]
    assert len(asked.fits) == len({fit.seed for fit in asked.fits}) == 5


def test_a_fold_is_predicted_by_a_fresh_model_of_the_others_and_the_final_model_sees_all(ask):
    *folds, final = ask("kfold-soft", "|".join("A" * 12), folds=3, rounds=1, epochs=2, batch_size=1).fits
    assert sorted(sentence for fit in folds for sentence in fit.predict) == list(range(12))
    assert all(sorted([*fit.subset, *fit.predict]) == list(range(12)) for fit in folds)
    assert [(fit.steps, fit.start) for fit in (*folds, final)] == [(16, None)] * 3 + [(24, None)]
    assert final.subset is None


def test_the_seed_draws_the_folds(ask):
    first, second = (ask("kfold-soft", "|".join("A" * 12), rounds=1, seed=seed).fits[0].predict for seed in (0, 1))
    assert first.tolist() != second.tolist()


ROUNDS = [[1, 0, 0, 0, 0, 0], [1, 0, 0.8, 0, 1, 0], [1, 0, 1, 1, 1, 1], [1, 0, 0, 0, 1, 0]]
"""They find 1 of the 2 known spans in 1 entity, 2 in 3, 2 in 5 and 2 in 2: agreements of 1/2, 2/3, 2/5 and 1."""


@pytest.mark.parametrize(
    ("settings", "rounds", "chosen", "favoured"),
    [({}, 3, 1, "A . A . A ."), ({"most_rounds": 1}, 1, 0, "A . . . A ."), ({"rounds": 3}, 3, 2, "A . A A A A")],
)
def test_rounds_end_when_agreement_stops_rising_and_q_is_from_the_last_that_gained(
    ask, settings, rounds, chosen, favoured
):
    models = believing(*np.repeat(ROUNDS, 2, axis=0))
    asked = ask("kfold-soft", "A . | . | . | A | .", models, **SOFTMAX, **settings)
    details = asked.outcome.details
    assert [each["agreement"] for each in details["rounds"]] == pytest.approx([1 / 2, 2 / 3, 2 / 5][:rounds])
    assert (details["q_from_round"], asked.favoured()) == (chosen, favoured)


def test_rounds_end_when_nothing_changes(ask):
    assert len(ask("kfold-soft", "A . | . A", believing([1, 0, 0, 1]), **SOFTMAX).outcome.details["rounds"]) == 2


def test_the_completed_text_has_the_known_spans_and_those_of_the_chosen_round(ask):
    models = believing(*np.repeat(ROUNDS, 2, axis=0))
    completed = ask("kfold-soft", "A . | . | . | A | .", models, **SOFTMAX).outcome.completed
    assert completed == [Span(0, 1, "A", score=1.0), Span(2, 3, "A", score=0.8), Span(4, 5, "A", score=1.0)]


@pytest.mark.parametrize("seed", range(4))
def test_folds_keep_documents_whole_and_the_long_ones_apart(ask, seed):
    documents = [0, 0, 0, 1, 2, 2, 2, 3]
    *folds, _ = ask("kfold-soft", "|".join("A" * 8), documents=documents, rounds=1, seed=seed).fits
    sizes = [sorted(np.unique(np.take(documents, fit.predict), return_counts=True)[1]) for fit in folds]
    assert sizes == [[1, 3], [1, 3]]


def test_a_known_span_is_found_as_any_of_its_types_and_only_by_free_predictions(ask):
    asked = ask("kfold-soft", "A+B | B | A", lambda *_: np.tile([0, 0, 9], (3, 1)), rounds=1, **SOFTMAX)
    assert asked.outcome.details["rounds"][0]["known_recall"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(("entities", "chosen"), [(400, 1), (600, 0)])
def test_a_round_must_gain_two_thousandths(ask, entities, chosen):
    first, second = [1] * entities, [1] * (entities - 1) + [0]
    asked = ask("kfold-hard", "|".join("A" + "." * (entities - 1)), believing(first, first, second), **SOFTMAX)
    assert asked.outcome.details["q_from_round"] == chosen


@pytest.mark.parametrize("name", ["kfold-soft", "kfold-hard"])
def test_no_score_of_the_final_model_outweighs_a_known_label(ask, name):
    asked = ask(name, "A | A", rounds=1, **SOFTMAX)
    assert asked.loss([[500, 0]] * 2).item() == pytest.approx(500)


def test_the_completed_text_is_decoded_under_the_known_spans(ask):
    def one_long_entity(number, fit, text):
        return np.tile([[0, 9, 0, 0, 0], [0, 0, 0, 9, 2]], (2, 1))  # B then E, or failing that S.

    completed = ask("kfold-soft", "A . | . .", one_long_entity, rounds=1).outcome.completed
    assert [(span.start, span.end) for span in completed] == [(0, 1), (1, 2), (2, 4)]


def test_soft_q_has_no_share_of_the_paths_that_a_known_span_rules_out(ask):
    def one_long_entity(number, fit, text):
        return np.tile([[0, 9, 0, 0, 0], [2, 0, 0, 9, 0]], (2, 1))

    q = ask("kfold-soft", "A . | . .", one_long_entity, rounds=1).fits[-1].stages[0].objective.log_q[:].exp()
    assert q[1].tolist() == pytest.approx(np.array([math.e**2, 0, 0, 0, 1]) / (math.e**2 + 1), abs=1e-6)


@pytest.mark.parametrize("name", ["kfold-soft", "kfold-hard"])
def test_q_keeps_a_known_label_however_sure_the_held_out_model_is_of_another(ask, name):
    asked = ask(name, "A | A", lambda *_: [[1e5, 0]] * 2, rounds=1, **SOFTMAX)
    assert asked.fits[-1].stages[0].objective.log_q[:][:, 0].tolist() == [FORBIDDEN] * 2
