"""Every quantity of the CRF against the enumeration of all paths."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span
from weaktag.models import crf
from weaktag.models.batches import Feed
from weaktag.models.hardware import to_device
from weaktag.models.heads import ChainHead
from weaktag.models.inference import FORBIDDEN, Prediction

few = settings(max_examples=20)
seeds = st.integers(0, 2**31)


def assert_same_with_gradients(ours, enumerated, inputs):
    torch.testing.assert_close(ours, enumerated)
    mix = torch.randn(ours.shape, dtype=ours.dtype, generator=torch.Generator().manual_seed(0))
    gradients = [
        torch.autograd.grad((value * mix).sum(), inputs, retain_graph=True, materialize_grads=True)
        for value in (ours, enumerated)
    ]
    torch.testing.assert_close(*gradients)


def scores_of(paths, emissions, transitions):
    return emissions[torch.arange(paths.shape[1]), paths].sum(1) + transitions[paths[:, :-1], paths[:, 1:]].sum(1)


def marginals_of(paths, scores, tags):
    return torch.einsum("p,pwt->wt", scores.softmax(0), torch.nn.functional.one_hot(paths, tags).double())


@st.composite
def chains(draw):
    """Rows of mixed lengths, with large scores in their padding."""
    lengths, tags = draw(st.lists(st.integers(1, 5), min_size=1, max_size=4)), draw(st.integers(1, 4))
    random = np.random.default_rng(draw(seeds))
    mask = np.arange(max(lengths) + draw(st.integers(0, 2))) < np.array(lengths)[:, None]
    emissions = random.normal(size=(*mask.shape, tags)) * np.where(mask, draw(st.sampled_from([1, 8])), 100)[..., None]
    inputs = [torch.tensor(values, requires_grad=True) for values in (emissions, random.normal(size=(tags, tags)))]
    paths = [torch.tensor(list(product(range(tags), repeat=length))) for length in lengths]
    scores = [scores_of(each, row, inputs[1]) for each, row in zip(paths, inputs[0], strict=True)]
    return inputs, torch.from_numpy(mask), paths, scores


@few
@given(chains())
def test_the_partition_sums_all_paths(chain):
    inputs, mask, _, scores = chain
    assert_same_with_gradients(crf.log_partition(*inputs, mask), torch.stack([s.logsumexp(0) for s in scores]), inputs)


@few
@given(chains())
def test_marginals_sum_the_paths_through_each_tag(chain):
    inputs, mask, paths, scores = chain
    enumerated = torch.cat([marginals_of(*row, len(inputs[1])) for row in zip(paths, scores, strict=True)])
    assert_same_with_gradients(crf.log_marginals(*inputs, mask)[mask].exp(), enumerated, inputs)


@few
@given(chains())
def test_viterbi_finds_the_best_path_and_its_score(chain):
    inputs, mask, paths, scores = chain
    found = crf.best_path(*inputs, mask)
    assert found[mask].tolist() == [t for p, s in zip(paths, scores, strict=True) for t in p[s.argmax()].tolist()]
    assert_same_with_gradients(crf.path_score(*inputs, found, mask), torch.stack([s.max() for s in scores]), inputs)


@few
@given(chains(), st.sampled_from([1, 101]))
def test_decoding_without_torch_gives_the_enumerated_marginals_and_best_paths(chain, copies):
    (emissions, transitions), mask, paths, scores = chain
    emissions, lengths = emissions[mask].repeat(copies, 1), mask.sum(1).repeat(copies)  # Few words go another way.
    prediction = Prediction(*(values.detach().float().numpy() for values in (emissions, transitions)))
    bounds, rows = np.append(0, lengths.cumsum(0)), list(zip(paths, scores, strict=True))
    enumerated = torch.cat([marginals_of(*row, len(transitions)) for row in rows]).detach()
    np.testing.assert_allclose(prediction.marginals(bounds), enumerated.repeat(copies, 1), atol=1e-5)
    assert prediction.best_path(bounds).tolist() == [tag for p, s in rows for tag in p[s.argmax()].tolist()] * copies


def test_a_short_sentence_whose_every_path_is_unlikely_still_has_marginals():
    emissions, transitions = np.tile([[0, -100], [-100, 0]], (10, 1)), np.array([[0, -1e4], [-1e4, 0]])
    prediction = Prediction(emissions.astype(np.float32), transitions.astype(np.float32))
    np.testing.assert_allclose(prediction.marginals(np.array([0, 20])), 0.5, atol=1e-5)


def test_an_empty_row_has_partition_zero_and_no_gradient():
    emissions = torch.ones(2, 3, 2, requires_grad=True)
    partition = crf.log_partition(emissions, torch.zeros(2, 2), torch.tensor([[True] * 3, [False] * 3]))
    partition.sum().backward()
    assert partition.tolist() == pytest.approx([3 + math.log(8), 0])
    assert not emissions.grad[1].any()


TYPES = ("A", "B")
NAMES = ["O", *(f"{part}-{kind}" for kind in TYPES for part in "BIES")]


def spans_on(path):
    """The entities that a path spells, or None if it is no BIOES."""
    spans, start = set(), None
    for place, name in enumerate(NAMES[tag] for tag in path):
        if (start is not None) != (name[0] in "IE") or (start is not None and NAMES[path[start]][2:] != name[2:]):
            return None
        start = place if name[0] in "BS" else start
        if name[0] in "ES":
            spans.add((start, place + 1, name[2:]))
            start = None
    return spans if start is None else None


LEGAL = {n: [path for path in product(range(len(NAMES)), repeat=n) if spans_on(path) is not None] for n in range(1, 5)}


def scores_for(lengths, tags, emissions, transitions, capacity=None):
    feed = Feed(Sentences.of(["word"] * length for length in lengths))
    batch = to_device(feed.layout(np.arange(len(lengths)), capacity), "cpu")
    if capacity:
        emissions = torch.cat([emissions, torch.full((capacity - len(emissions), len(tags)), 50.0)])
    layer = tags.layer(1)
    del layer.transitions
    layer.transitions = transitions
    return tags.scores(layer, emissions, batch, None)


def bias_of(tags, spans, words):
    known = torch.from_numpy(tags.known(spans, words))
    return torch.where(known | ~known.any(1, keepdim=True), 0.0, FORBIDDEN).double()


@dataclass
class Labelled:
    """A batch with known spans. `free` and `agreeing` hold each sentence's words, paths and their scores."""

    scores: object
    inputs: list
    bias: torch.Tensor
    random: np.random.Generator
    free: list
    agreeing: list

    def padded(self, values):
        return torch.cat([values, values.new_zeros(len(self.scores.real) - len(values), *values.shape[1:])])


@st.composite
def labelled(draw):
    lengths = draw(st.lists(st.integers(1, 4), min_size=1, max_size=3))
    random, tags = np.random.default_rng(draw(seeds)), ChainHead(TYPES)
    inputs = [torch.tensor(2 * random.normal(size=(n, 9)), requires_grad=True) for n in (sum(lengths), 9)]
    spans, free, agreeing = [], [], []
    for start, end in pairwise(np.cumsum([0, *lengths]).tolist()):
        legal = LEGAL[end - start]
        known = [
            (first, last, draw(st.sampled_from([(kind,), TYPES])))
            for first, last, kind in sorted(spans_on(legal[random.integers(len(legal))]))
            if random.random() < 0.7
        ]
        spans += [Span(start + first, start + last, kinds[0], kinds[1:]) for first, last, kinds in known]
        kept = [p for p in legal if all(spans_on(p) & {(a, b, kind) for kind in kinds} for a, b, kinds in known)]
        for found, paths in ((free, torch.tensor(legal)), (agreeing, torch.tensor(kept))):
            found.append((slice(start, end), paths, scores_of(paths, inputs[0][start:end], inputs[1])))
    scores = scores_for(lengths, tags, *inputs, capacity=draw(st.sampled_from([None, 16])))
    return Labelled(scores, inputs, bias_of(tags, spans, sum(lengths)), random, free, agreeing)


def total(sentences):
    return sum(scores.logsumexp(0) for _, _, scores in sentences)


@few
@given(labelled())
def test_the_constrained_partition_sums_the_paths_that_hold_the_known_spans(case):
    ours = case.scores.log_likelihood(case.padded(case.bias))
    assert_same_with_gradients(ours, total(case.agreeing) - total(case.free), case.inputs)


@few
@given(labelled())
def test_the_weighted_partition_weighs_each_path_by_q(case):
    log_q = torch.tensor(case.random.dirichlet(np.ones(9), len(case.bias))).log().requires_grad_()
    weighted = [(w, p, s + scores_of(p, log_q[w], torch.zeros(9, 9))) for w, p, s in case.agreeing]
    ours = case.scores.log_likelihood(case.padded(case.bias + log_q))
    assert_same_with_gradients(ours, total(weighted) - total(case.free), [*case.inputs, log_q])


@few
@given(labelled(), st.booleans())
def test_free_and_constrained_marginals_count_only_legal_paths(case, constrained):
    scores = case.scores
    if constrained:
        scores = type(scores)(**vars(scores) | {"emissions": scores.emissions + case.padded(case.bias)})
    enumerated = torch.cat([marginals_of(p, s, 9) for _, p, s in (case.agreeing if constrained else case.free)])
    assert_same_with_gradients(scores.log_probabilities()[scores.real].exp(), enumerated, case.inputs)


@few
@given(labelled(), st.booleans())
def test_free_and_constrained_viterbi_find_the_best_legal_path(case, constrained):
    sentences = case.agreeing if constrained else case.free
    path = case.scores.best_path(case.padded(case.bias) if constrained else 0.0)
    assert path[case.scores.real].tolist() == [tag for _, p, s in sentences for tag in p[s.argmax()].tolist()]
    best = sum(scores.max() for _, _, scores in sentences)
    assert_same_with_gradients(case.scores.path_score(path, case.scores.real), best, case.inputs)


@few
@given(labelled())
def test_a_partial_score_counts_only_at_and_between_the_counted_words(case):
    path = torch.cat([paths[case.random.integers(len(paths))] for _, paths, _ in case.free])
    counted = torch.from_numpy(case.random.random(len(path)) < 0.6)
    (emissions, transitions), starts = case.inputs, {words.start for words, _, _ in case.free}
    expected = 0 * emissions.sum()
    for word in counted.nonzero().flatten().tolist():
        expected = expected + emissions[word, path[word]]
        if word not in starts and counted[word - 1]:
            expected = expected + transitions[path[word - 1], path[word]]
    assert_same_with_gradients(case.scores.path_score(case.padded(path), case.padded(counted)), expected, case.inputs)


ONE_TYPE = ChainHead(("A",))


@pytest.mark.parametrize(("length", "paths"), [(1, 2), (2, 5), (3, 13)])
def test_one_type_has_this_many_legal_paths(length, paths):
    scores = scores_for([length], ONE_TYPE, torch.zeros(length, 5), torch.zeros(5, 5))
    assert crf.log_partition(scores.emissions[None], scores.transitions, scores.mask).exp() == pytest.approx(paths)


@pytest.mark.parametrize(("spans", "loss"), [([], 0), ([Span(1, 2, "A")], math.log(13 / 4))])
def test_the_loss_of_three_words_with_all_scores_zero(spans, loss):
    scores = scores_for([3], ONE_TYPE, torch.zeros(3, 5), torch.zeros(5, 5))
    assert -scores.log_likelihood(bias_of(ONE_TYPE, spans, 3).float()) == pytest.approx(loss, abs=1e-6)


def test_float32_is_accurate_on_a_full_window():
    generator = torch.Generator().manual_seed(0)
    inputs = [5 * torch.randn(rows, 9, generator=generator) for rows in (256, 9)]
    single, double = (
        scores_for([256], ChainHead(TYPES), *(each.to(kind) for each in inputs)).log_probabilities().exp()
        for kind in (torch.float32, torch.float64)
    )
    torch.testing.assert_close(single.double(), double, atol=1e-3, rtol=0)
