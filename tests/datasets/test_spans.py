import pickle
import random
from itertools import combinations, product

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span, Spans
from weaktag.datasets.tags import flat_corpus, flat_record, mark_partial
from weaktag.datasets.words import segment


def random_spans(generator, length):
    edges = (sorted(generator.sample(range(length + 1), 2)) for _ in range(generator.randrange(8)))
    return Spans(Span(start, end, generator.choice("AB")) for start, end in edges)


def share(one, other):
    return bool(set(range(*one)) & set(range(*other)))


def test_the_overlap_query_agrees_with_brute_force():
    generator = random.Random(0)
    for _ in range(200):
        spans = random_spans(generator, 9)
        for query in combinations(range(11), 2):
            assert spans.overlapping(*query) == [span for span in spans if share(span.edges, query)]
        assert spans.is_flat == (not any(share(a.edges, b.edges) for a, b in combinations(spans, 2)))


def test_flattening_removes_only_spans_that_overlap_one_that_stays():
    generator = random.Random(0)
    for _ in range(200):
        spans = random_spans(generator, 9)
        flat = spans.flat()
        assert flat.is_flat
        assert all(flat.overlapping(*span.edges) for span in spans)
        assert all(a.label in b.labels for a, b in product(spans, flat) if a.edges == b.edges)


def test_the_leftmost_and_then_longest_span_stays_with_every_type_of_its_words():
    spans = Spans([Span(2, 9, "C"), Span(0, 1, "D"), Span(0, 3, "B"), Span(0, 3, "A"), Span(3, 4, "E")])
    assert spans.flat() == (Span(0, 3, "B", ("A",)), Span(3, 4, "E"))


def test_spans_can_be_sent_to_a_worker():
    spans = pickle.loads(pickle.dumps(Spans([Span(1, 2, "B"), Span(0, 3, "A")])))
    assert spans.overlapping(2, 3) == [Span(0, 3, "A")]


def test_a_sentence_does_not_end_in_an_outer_span_after_its_inner_one():
    text = "See Panic! At The Disco. Then go."
    assert segment(text, [Span(4, 23, "BAND"), Span(4, 9, "WORD")]).sentence_ends == (7, 10)


def test_a_span_that_is_left_out_cuts_no_word_and_joins_no_sentences():
    text, kept = "The TNFalpha gene rose. It fell.", [Span(4, 17, "DNA")]
    nested = segment(text, [*kept, Span(4, 7, "PROTEIN"), Span(13, 26, "ODD")])
    assert flat_record(nested) == segment(text, kept)
    assert flat_record(mark_partial(nested)).unknown == (0, 3, 4, 5, 6, 7)


def test_flattening_a_corpus_says_how_many_spans_it_left_out(caplog):
    corpus = Corpus.of([segment("Bank of Ghana", [Span(0, 13, "ORG"), Span(8, 13, "LOC")])] * 2, complete=True)
    assert len(flat_corpus(corpus, "the training labels").entities) == 2
    assert "Left 2 overlapping spans out of the training labels" in caplog.text


def test_a_flat_corpus_has_the_digest_that_stored_runs_recorded():
    spans = [Span(0, 3, "A"), Span(3, 8, "B"), Span(12, 16, "LOC", ("ORG",)), Span(21, 33, "PLAY")]
    corpus = Corpus.of([segment("TNFalpha in Oslo and Oh! Calcutta", spans)], complete=True)
    assert (corpus.digest[:16], corpus.for_scoring().digest[:16]) == ("f1b6f15de543b546", "dc65a64133c18b94")


def test_inner_spans_and_those_that_do_not_cross_are_as_an_enumeration_finds_them():
    draw = random.Random(0)
    for _ in range(200):
        spans = Spans(Span(*sorted(draw.sample(range(8), 2)), "A") for _ in range(5))
        words = {span: set(range(*span.edges)) for span in spans}
        assert spans.inner() == [span for span in spans if any(words[span] < other for other in words.values())]
        kept = []
        for span, own in words.items():
            if all(own < words[other] or own.isdisjoint(words[other]) for other in kept):
                kept.append(span)
        assert list(spans.uncrossed()) == kept
