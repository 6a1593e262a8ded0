import random
from itertools import combinations, product

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weaktag.datasets.spans import Span
from weaktag.sources.combining import check, combine
from weaktag.sources.label_model import Candidates, Overlaps, Stance, repeats
from weaktag.sources.source import DICTIONARY, LABELS, TAGGER, Labelling

WORDS = 10
edges = st.tuples(st.integers(0, WORDS - 3), st.integers(1, 3)).map(lambda pair: (pair[0], pair[0] + pair[1]))
spans = st.lists(st.tuples(edges, st.sampled_from("AB")), max_size=5, unique=True)


def source(name, found, words=WORDS, kind=LABELS, **more):
    seen = more.pop("seen", np.ones(words, dtype=bool))
    return Labelling(name, [it if isinstance(it, Span) else Span(*it) for it in found], seen, kind, **more)


def triples(entities):
    return {(span.start, span.end, "|".join(span.labels)) for span in entities}


def distinct_words(count=WORDS):
    return pa.array([str(number) for number in range(count)])


@given(st.lists(st.tuples(edges, st.floats(-4, 4)), max_size=7))
def test_marginals_are_those_of_every_set_of_spans_that_do_not_overlap(rows):
    starts, ends = (np.array([row[0][side] for row in rows], dtype=np.int64) for side in (0, 1))
    log_odds, expected, total = np.array([row[1] for row in rows]), np.zeros(len(rows)), 0
    for chosen in product([False, True], repeat=len(rows)):
        members = np.flatnonzero(chosen)
        if all(ends[a] <= starts[b] or ends[b] <= starts[a] for a, b in combinations(members, 2)):
            expected[members] += (weight := np.exp(log_odds[members].sum()))
            total += weight
    assert Overlaps(starts, ends).marginals(log_odds) == pytest.approx(expected / total)


@given(spans, spans, st.lists(st.sampled_from("xy"), min_size=WORDS, max_size=WORDS))
def test_stances_and_repeats_are_those_of_a_plain_count(one, other, words):
    given = [[(*place, label) for place, label in each] for each in (one, other)]
    labellings = [source(str(number), each) for number, each in enumerate(given)]
    candidates = Candidates.of(labellings)
    chances, taken = repeats(pa.array(words), labellings, candidates)
    for (number, own), index in product(enumerate(given), range(len(candidates))):
        start, end, label = candidates.starts[index], candidates.ends[index], candidates.types[candidates.kinds[index]]
        touching = [(first, last) for first, last, _ in own if first < end and start < last]
        if (start, end, label) in own:
            expected = Stance.AGREES
            places = [(at, at + end - start) for at in range(WORDS) if words[at : at + end - start] == words[start:end]]
            free = [
                (first, last)
                for first, last in places
                if (first, last) in edges_of(own) or not any(a <= first and last <= b for a, b, _ in own)
            ]
            assert chances[number, index] == len(free) - 1
            assert taken[number, index] == sum((*place, label) in own for place in places) - 1
        elif touching:
            inside = all(start <= first and last <= end and (first, last) != (start, end) for first, last in touching)
            expected = Stance.PART if inside else Stance.CONFLICTS
        else:
            expected = Stance.SILENT if any(it[2] == label for it in own) else Stance.ABSTAINS
        assert candidates.stances[number, index] == expected


def edges_of(own):
    return {(first, last) for first, last, _ in own}


@settings(max_examples=50)
@given(spans, spans, spans, st.sampled_from(["estimate", "vote", "union"]))
def test_entities_never_overlap_and_each_names_the_sources_that_gave_it(one, two, three, method):
    given = {name: {(*place, label) for place, label in it} for name, it in zip("abc", (one, two, three), strict=True)}
    entities = combine([source(name, sorted(it)) for name, it in given.items()], distinct_words(), method).entities
    assert all(first.end <= second.start for first, second in combinations(entities, 2))
    for span in entities:
        behind = {name for name, it in given.items() if any((span.start, span.end, x) in it for x in span.labels)}
        assert set(span.sources) == behind != set()


class World:
    """A text in which every fifth word is one of 200 names, and sources of known quality."""

    def __init__(self):
        self.draw = random.Random(0)
        self.words = [f"{'w' if at % 5 else 'name'}{self.draw.randrange(200)}" for at in range(6000)]
        self.gold = {(at, at + 1, "AB"[int(self.words[at][4:]) % 2]) for at in range(0, 6000, 5)}

    def annotator(self, name, recall, wrong):
        found = [span for span in sorted(self.gold) if self.draw.random() < recall]
        places = self.draw.sample([at for at in range(6000) if at % 5], wrong)
        return source(name, [*found, *((at, at + 1, self.draw.choice("AB")) for at in places)], 6000)

    def dictionary(self, name, numbers):
        return source(name, [it for it in sorted(self.gold) if int(self.words[it[0]][4:]) in numbers], 6000, DICTIONARY)

    def combined(self, *sources, method="estimate", checked=None):
        return combine(sources, pa.array(self.words), method, checked)

    def f1(self, *sources, method="estimate"):
        found = triples(self.combined(*sources, method=method).entities)
        return 200 * len(found & self.gold) / (len(found) + len(self.gold))


@pytest.fixture
def world():
    return World()


def test_the_estimate_beats_each_source_and_both_baselines_and_knows_each_precision(world):
    sources = [
        world.dictionary("terms", range(100)),
        world.annotator("good", 0.8, 100),
        world.annotator("bad", 0.6, 900),
    ]
    rivals = [*map(world.f1, sources), world.f1(*sources, method="vote"), world.f1(*sources, method="union")]
    assert world.f1(*sources) > max(rivals) + 3
    combined = world.combined(*sources)
    for each, agrees in zip(sources, combined.candidates.agrees, strict=True):
        true = len(triples(each.spans) & world.gold) / len(each.spans)
        assert combined.probabilities[agrees].mean() == pytest.approx(true, abs=0.1)


def test_a_random_source_or_a_copy_costs_less_than_a_point(world):
    sources = [world.dictionary("terms", range(100)), world.annotator("llm", 0.7, 400)]
    for some in (sources[:1], sources):
        for added in (world.annotator("random", 0, 600), source("copy", some[-1].spans, 6000, some[-1].kind)):
            assert world.f1(*some, added) > world.f1(*some) - 1


def test_sources_that_find_different_entities_all_keep_them(world):
    ranges = {"a": range(100), "b": range(20, 110), "c": range(150, 200)}
    sources = [world.dictionary(name, numbers) for name, numbers in ranges.items()]
    assert triples(world.combined(*sources).entities) == {it for each in sources for it in triples(each.spans)}


def test_an_annotator_who_skips_half_of_the_entities_is_not_taken_for_noise(world):
    terms, annotator = world.dictionary("terms", range(100)), world.annotator("half", 0.5, 0)
    assert (
        len(triples(annotator.spans) - triples(world.combined(terms, annotator).entities)) < len(annotator.spans) / 20
    )


def test_a_record_that_a_source_did_not_see_is_no_vote_against_the_others(world):
    one, other = world.annotator("one", 0.9, 0), world.annotator("other", 0.9, 0)
    skipped = [span for span in other.spans if span.start < 5500]

    def late_score(seen):
        entities = world.combined(one, source("other", skipped, seen=seen)).soft
        return np.mean([span.score for span in entities if span.start >= 5500])

    assert late_score(np.arange(6000) < 5500) > late_score(np.ones(6000, dtype=bool)) + 0.05


def test_clean_sentences_expose_a_source_that_is_regularly_wrong(world):
    terms = world.dictionary("terms", range(100))
    wrong = source(
        "wrong", [(at, at + 1, "A") for at, it in enumerate(world.words) if it[:2] == "w1"], 6000, DICTIONARY
    )
    clean = [source(it.name, [span for span in it.spans if span.end <= 200]) for it in (terms, wrong)]
    checked = check(clean, [Span(*it) for it in world.gold])
    assert triples(wrong.spans) <= triples(world.combined(terms, wrong).entities)
    assert triples(world.combined(terms, wrong, checked=checked).entities) == triples(terms.spans)


@pytest.mark.parametrize("method", ["estimate", "vote", "union"])
def test_a_trusted_span_beats_any_number_of_others_and_the_first_trusted_source_wins(method):
    mine, hers = source("mine", [(1, 2, "A")], trusted=True), source("hers", [(0, 2, "B"), (5, 6, "B")], trusted=True)
    others = [source(name, [(1, 3, "B"), (5, 7, "A"), (8, 9, name)]) for name in "ABC"]
    entities = combine([mine, hers, *others], distinct_words(), method).entities
    assert triples(span for span in entities if span.start < 8) == {(1, 2, "A"), (5, 6, "B")}


def test_an_o_term_removes_what_lies_within_it_and_not_a_longer_name():
    terms = source("terms", [(0, 2, "O"), (4, 5, "O"), (8, 9, "O")], kind=DICTIONARY)
    model = source("model", [(1, 2, "A"), (4, 7, "A")], kind=TAGGER)
    combined = combine([model, terms], distinct_words(), "estimate")
    assert triples(combined.entities) == {(4, 7, "A")}
    assert triples(combined.outside) == {(0, 2, "O"), (8, 9, "O")}


def test_between_dictionaries_the_longer_match_wins_and_a_tie_keeps_both_types():
    one = source("one", [Span(0, 2, "LOC"), Span(5, 6, "LOC", id="Q1")], kind=DICTIONARY)
    other = source("other", [(0, 3, "ORG"), (5, 6, "ORG")], kind=DICTIONARY)
    longer, tie = combine([one, other], distinct_words(), "estimate").entities
    assert (longer.end, longer.labels, longer.sources) == (3, ("ORG",), ("other",))
    assert (set(tie.labels), tie.id, set(tie.sources)) == ({"LOC", "ORG"}, "Q1", {"one", "other"})


def test_a_sources_overlapping_spans_are_kept_until_another_decides():
    both = source("both", [(0, 2, "A"), (1, 4, "A")], kind=DICTIONARY)
    assert triples(combine([both], distinct_words(), "estimate").entities) == {(0, 2, "A")}
    second = source("second", [(1, 4, "A")])
    assert triples(combine([both, second], distinct_words(), "estimate").entities) == {(1, 4, "A")}


def test_the_vote_needs_half_of_the_sources_that_give_the_type():
    sources = [
        source("a", [(0, 1, "A"), (2, 3, "A"), (6, 7, "B")]),
        source("b", [(0, 1, "A")]),
        source("c", [(4, 5, "A")]),
    ]
    assert triples(combine(sources, distinct_words(), "vote").entities) == {(0, 1, "A"), (6, 7, "B")}
    assert len(combine(sources, distinct_words(), "union").entities) == 4


def test_sources_that_agree_on_the_edges_but_not_on_the_type_confirm_an_entity(world):
    sources = [world.annotator(name, 0.8, 100) for name in ("one", "two", "three")]
    one, two, three = ({(span.start, span.label) for span in it.spans} for it in sources)
    disputed, alone = sorted(start for start, label in one - two - three if label == "A" and not start % 5)[:2]
    sources[1] = source("two", [*sources[1].spans, (disputed, disputed + 1, "B")], 6000)
    soft = world.combined(*sources).soft
    at_disputed, at_alone = (sum(it.score for it in soft if it.start == at) for at in (disputed, alone))
    assert at_disputed > 0.8 and at_alone < 0.5
