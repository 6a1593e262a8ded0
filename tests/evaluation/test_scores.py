import json
import os
import random
import shutil
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import precision_recall_fscore_support

import weaktag
from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.datasets.files import ReadOptions, read_corpus, record_json
from weaktag.datasets.spans import Span
from weaktag.datasets.tags import join_words, parse_tag, tagged_record
from weaktag.datasets.words import segment
from weaktag.errors import WeaktagError
from weaktag.evaluation.alignment import Labelled, score_files
from weaktag.evaluation.reports import compare_spans
from weaktag.evaluation.scores import (
    by_threshold,
    interval,
    paired_p_value,
    score,
    sentence_counts,
    shared_sentences,
    was_seen,
)

RIGHT, WRONG = [1, 1, 1], [0, 1, 1]


def corpus(*sentences):
    rows = [sentence.split() for sentence in sentences]
    records = [tagged_record(*join_words(["w"] * len(row)), list(map(parse_tag, row))) for row in rows]
    return Corpus.of(records, complete=not any(record.unknown for record in records))


def score_corpora(*corpora):
    return score_files(*(Labelled(list(corpus.records()), corpus.complete) for corpus in corpora))


def percentages(measures):
    return [round(100 * measures[name], 2) for name in ("precision", "recall", "f1")]


def test_bare_types_are_scored_as_entities():
    scores = score_corpora(corpus("LOC O ORG"), corpus("LOC O O"))
    assert percentages(scores["strict"]) == [100, 50, 66.67]
    assert scores["types"]["ORG"] == {"precision": 0, "recall": 0, "f1": 0, "support": 1}
    assert scores["entity_rate"] == 1 / 3


def test_relaxed_scores_count_overlaps_of_the_same_type():
    scores = score(corpus("B-A I-A I-A O B-A O B-B"), corpus("B-A O B-A O B-B B-B O").entities)
    assert percentages(scores["strict"]) == [0, 0, 0]
    assert percentages(scores["relaxed"]) == [50, 33.33, 40]


def test_a_gold_entity_inside_a_word_counts_as_missed_whatever_the_tagger_says():
    text = "The Bergenfjord ferry left Oslo. Oh! Calcutta"
    spans = [Span(4, 10, "LOC"), Span(27, 31, "LOC"), Span(33, 45, "PLAY")]
    gold = Corpus.of([segment(text, spans)], complete=True).for_scoring()
    assert gold.sentences.digest == Corpus.of([segment(text)], complete=True).sentences.digest
    scores = score(gold, [Span(1, 2, "LOC"), Span(4, 5, "LOC")])
    assert percentages(scores["strict"]) == [50, 33.33, 40]
    inside, across = gold.misfit_warnings("test")
    assert inside.startswith("No word boundary can give 1 of the 3 gold entities in the test set, as in 'Bergenfjord'")
    assert across.startswith("A sentence's end runs through 1 of the 3")


@st.composite
def spans_over(draw, length):
    edges = sorted(draw(st.sets(st.integers(0, length), max_size=6)))
    return [
        Span(start, end, label) for start, end in pairwise(edges) if (label := draw(st.sampled_from(["A", "B", ""])))
    ]


@settings(max_examples=100)
@given(st.lists(st.sampled_from(["Oslo", "a", "-", " ", "! ", "北", "¹"]), min_size=1, max_size=8), st.data())
def test_a_run_gets_the_scores_of_tagging_the_text_and_scoring_the_file(parts, data):
    text = "x" + "".join(parts)
    spans = [span for span in data.draw(spans_over(len(text))) if " " not in text[span.start] + text[span.end - 1]]
    in_file = Corpus.of([segment(text, spans)] * 2, complete=data.draw(st.booleans()))
    plain = Corpus.of([segment(text)] * 2, complete=True)
    bounds = plain.sentences.bounds
    drawn = data.draw(spans_over(plain.sentences.word_count))
    predicted = [span for span in drawn if not any(span.start < bound < span.end for bound in bounds)]
    in_run = score(in_file.for_scoring(), predicted)
    afterwards = score_corpora(in_file, plain.with_entities(predicted, complete=True))
    assert in_run.pop("strict", {}) == pytest.approx(afterwards.pop("strict", {}))
    assert in_run == afterwards


def test_partial_gold_gives_recall_and_no_precision():
    assert score_corpora(corpus("B-LOC ? ?"), corpus("B-LOC O B-LOC")) == {
        "known": {"recall": 1, "support": 1},
        "types": {"LOC": {"recall": 1, "support": 1}},
        "entity_rate": 2 / 3,
    }


def test_any_of_a_gold_spans_types_is_right():
    scores = score_corpora(corpus("B-LOC|B-ORG O B-LOC|B-ORG"), corpus("B-ORG O B-PER"))
    assert percentages(scores["strict"]) == [50, 50, 50]
    assert scores["types"]["ORG"]["recall"] == 1


def test_flat_scores_are_those_of_seqeval():
    generator = random.Random(0)
    tags = ["O", "O", "B-A", "I-A", "B-B", "I-B"]
    rows = [[generator.choices(tags, k=6) for _ in range(200)] for _ in range(2)]
    ours = score_corpora(*(corpus(*map(" ".join, side)) for side in rows))["strict"]
    assert 0 < ours["f1"] < 1
    assert list(ours.values()) == pytest.approx(precision_recall_fscore_support(*rows, average="micro")[:3])


@pytest.mark.parametrize("found", [[0, 13, "ORG"], [8, 13, "LOC"]])
def test_no_nested_gold_span_leaves_the_score(found):
    gold = [{"text": "Bank of Ghana opened.", "spans": [[0, 13, "ORG"], [8, 13, "LOC"]]}]
    assert percentages(weaktag.score(gold, [{**gold[0], "spans": [found]}])["strict"]) == [100, 50, 66.67]
    assert weaktag.score(gold, gold)["strict"]["f1"] == 1


def test_two_gold_types_on_the_same_words_are_two_entities():
    gold = [{"text": "Ghana won.", "spans": [[0, 5, "LOC"], [0, 5, "TEAM"]]}]
    scores = weaktag.score(gold, [{**gold[0], "spans": [[0, 5, "TEAM"]]}])
    assert {label: row["recall"] for label, row in scores["types"].items()} == {"LOC": 0, "TEAM": 1}


def random_spans(generator, alternatives):
    """In two sentences of three words, so that many overlap."""
    spans = []
    for _ in range(generator.randrange(9)):
        shift, (start, end) = generator.choice([0, 3]), sorted(generator.sample(range(4), 2))
        label, *others = generator.sample("ABC", generator.choice([1, 2]) if alternatives else 1)
        spans.append(Span(shift + start, shift + end, label, tuple(others), generator.random()))
    return spans


def most_pairs(known, predicted):
    """Tries every way of giving the first prediction a gold span, or none."""
    if not predicted:
        return 0
    first, *rest = predicted
    fitting = [i for i, span in enumerate(known) if span.edges == first.edges and first.label in span.labels]
    return max([most_pairs(known, rest), *(1 + most_pairs(known[:i] + known[i + 1 :], rest) for i in fitting)])


def test_scores_of_overlapping_spans_agree_with_brute_force():
    generator, text = random.Random(0), corpus("O O O", "O O O")
    for _ in range(400):
        known, predicted = random_spans(generator, True), random_spans(generator, False)
        gold = text.with_entities(known, complete=True)
        scores, right = score(gold, predicted), most_pairs(known, predicted)
        near = [
            (i, j)
            for (i, true), (j, found) in product(enumerate(known), enumerate(predicted))
            if found.label in true.labels and set(range(*true.edges)) & set(range(*found.edges))
        ]
        for kind, found, true in [("strict", right, right), ("relaxed", len({j for _, j in near}), len(dict(near)))]:
            assert scores[kind]["precision"] == found / max(len(predicted), 1)
            assert scores[kind]["recall"] == true / max(len(known), 1)
        assert sum(row["support"] for row in scores["types"].values()) == len(known)
        assert scores["entity_rate"] == len({word for span in predicted for word in range(*span.edges)}) / 6
        for sentence, counts in enumerate(sentence_counts(gold, predicted).tolist()):
            true, found = ([span for span in side if span.start // 3 == sentence] for side in (known, predicted))
            assert counts == [most_pairs(true, found), len(found), len(true)]
        for row in by_threshold(gold.gold, predicted, True):
            kept = [span for span in predicted if span.score >= row["threshold"]]
            assert row["precision"] == most_pairs(known, kept) / len(kept)
        kinds = [each.kind for each in compare_spans(gold, predicted) if each.kind != "spurious"]
        assert (len(kinds), kinds.count("right")) == (len(known), right)


def test_an_inner_entity_is_missed_when_only_the_outer_one_is_found():
    outer, inner = Span(0, 3, "ORG"), Span(2, 3, "LOC")
    gold = corpus("O O O O").with_entities([outer, inner], complete=True)

    def kinds(*predicted):
        return [each.kind for each in compare_spans(gold, predicted)]

    assert kinds(outer) == ["right", "missed"]
    assert kinds(Span(2, 3, "ORG")) == ["missed", "wrong type"]
    assert kinds(outer, inner, Span(0, 1, "ORG")) == ["right", "right", "spurious"]


@pytest.mark.parametrize(("text", "message"), [("to Bergen", "'Oslo'.*'Bergen'"), ("to", "'Oslo'.*has ended")])
def test_different_words_are_refused_at_the_first_place(text, message):
    gold, predicted = (Corpus.of(map(segment, ["We sail", last]), complete=True) for last in ("to Oslo", text))
    with pytest.raises(WeaktagError, match=f"sentence 2, word 2.*{message}"):
        score_corpora(gold, predicted)


def test_one_text_split_in_two_ways_can_be_scored():
    gold = Corpus.of([segment("Oslofjord or Bergen", [Span(0, 4, "LOC"), Span(13, 19, "LOC")])], complete=True)
    predicted = Corpus.of([segment("Oslofjord or Bergen", [Span(0, 9, "LOC"), Span(13, 19, "LOC")])], complete=True)
    scores = score_corpora(gold, predicted)
    assert (scores["strict"]["f1"], scores["relaxed"]["f1"]) == (0.5, 1)


def test_a_column_file_is_scored_against_gold_whose_inner_span_cuts_a_word():
    gold = Corpus.of([segment("TNFalpha gene, up", [Span(0, 13, "DNA"), Span(0, 3, "PROTEIN")])], complete=True)
    columns = [{"tokens": ["TNFalpha", "gene", ",", "up"], "tags": ["B-DNA", "I-DNA", "O", "O"]}]
    assert percentages(weaktag.score(list(map(record_json, gold.records())), columns)["strict"]) == [100, 50, 66.67]


def test_raw_text_is_split_for_the_entity_rate_and_against_other_spacing():
    predicted = [{"text": " "}, {"text": "Oslofjord,  or Bergen", "spans": [[0, 4, "LOC"], [15, 21, "LOC"]]}]
    for text in ("Oslofjord,  or Bergen", "Oslofjord , or Bergen"):
        scores = weaktag.score([{"text": text, "spans": [[15, 21, "LOC"]]}], predicted)
        assert (percentages(scores["strict"]), scores["entity_rate"]) == ([50, 100, 66.67], 2 / 5)


def test_counts_are_kept_by_sentence():
    gold = corpus("B-A B-A", "O", "B-A")
    assert sentence_counts(gold, corpus("B-A O", "B-A", "O").entities).tolist() == [[1, 1, 2], [0, 1, 0], [0, 0, 1]]
    assert sentence_counts(gold, []).tolist() == [[0, 0, 2], [0, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("path", "types", "expected"),
    [
        (
            "liyp0095/CuPUL/data/QTL_raw/data/QTL/test_distant_labeling.txt",
            "Trait\nO",
            {"strict": [82.95, 23.93, 37.15], "relaxed": [93.47, 26.97, 41.86]},
        ),
        (
            "kangISU/Conf-MPU-DS-NER/data/BC5CDR_Dict_1.0/test_distant_labeling.txt",
            "Chemical\nDisease",
            {"strict": [86.39, 51.24, 64.32]},
        ),
        ("liyp0095/CuPUL/data/Wikigold/train.txt", "PER\nLOC\nORG\nMISC", {"strict": [47.90, 47.63, 47.76]}),
    ],
)
def test_the_cupul_papers_dictionary_rows_are_reproduced(tmp_path, path, types, expected):
    original = Path(os.environ.get("WEAKTAG_MIRROR", ""), path)
    if not original.exists():
        pytest.skip(f"needs {path} under WEAKTAG_MIRROR")
    file = shutil.copy(original, tmp_path)
    (tmp_path / "types.txt").write_text(types)
    scores = score_corpora(*(read_corpus(file, ReadOptions(tag_column=column), complete=True) for column in (2, 3)))
    assert {kind: percentages(scores[kind]) for kind in expected} == expected


def test_the_interval_is_the_binomial_one_when_each_sentence_has_one_entity():
    # F1 is then the share of right sentences: 0.5 ± 1.96 · sqrt(0.25 / 400).
    assert interval(np.array([RIGHT, WRONG] * 200)) == pytest.approx((0.451, 0.549), abs=0.006)


def test_sentences_without_entities_give_zero():
    assert interval(np.zeros((5, 3), int)) == interval(np.zeros((0, 3), int)) == (0, 0)


def test_the_p_value_is_the_chance_of_missing_every_sentence_that_differs():
    worse = np.array([RIGHT, WRONG] * 50)
    better = worse.copy()
    better[[1, 3]] = RIGHT
    assert paired_p_value(better, worse) == pytest.approx(0.98**100, abs=0.025)
    assert paired_p_value(worse, better) == paired_p_value(worse, worse) == 1


def test_the_seed_decides_the_interval():
    counts = np.array([RIGHT, WRONG, [2, 5, 3], [0, 0, 7]] * 10)
    assert interval(counts, 1) == interval(counts, 1) != interval(counts, 2)


def test_sentences_count_as_seen_however_they_are_split_once_they_are_more_than_a_few(toy):
    known = ["".join(toy.train.sentences[0][:2]), *toy.train.sentences[0][2:]]
    fresh = [["new", str(number)] for number in range(9)]
    assert shared_sentences(Sentences.of([known, *fresh]), [toy.train]) == 1
    assert not was_seen(Sentences.of([known, *fresh]), [toy.train])
    assert was_seen(Sentences.of([known, fresh[0]]), [toy.train])


def test_inner_recall_counts_the_gold_entities_within_another(command):
    nest = [[0, 13, "ORG"], [8, 13, "LOC"]]
    for name, spans in (("gold", [[0, 4, "ORG"], *nest]), ("found", [[0, 4, "LOC"], *nest]), ("flat", nest[:1])):
        Path(f"{name}.jsonl").write_text(json.dumps({"text": "Bank of Ghana", "spans": spans}))
    assert "within another: 50.0% of 2." in command("score", "gold.jsonl", "found.jsonl").out
    assert "within another" not in command("score", "flat.jsonl", "found.jsonl").out
