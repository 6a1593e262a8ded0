import pytest

from weaktag.datasets.spans import Span
from weaktag.review.answers import Answer
from weaktag.review.progress import Curve, wants_scoring

ENTITIES = [Span(10 * number, 10 * number + 2, "LOC") for number in range(45)]
SCORED = {Span(span.start, span.start + 10, ""): [span] for span in ENTITIES}


def curve(tmp_path, *rounds):
    made = Curve(tmp_path / "rounds.jsonl", "one")
    for sentences, found in rounds:
        made.add(sentences, found)
    return made


def test_every_round_is_scored_on_the_answered_sentences_alone_and_outlives_the_process(tmp_path):
    wrong = [Span(5, 6, "LOC"), Span(300, 302, "PER"), Span(900, 901, "LOC")]
    curve(tmp_path, (0, [*ENTITIES[:30], *wrong]), (5, ENTITIES))
    first, last = curve(tmp_path).points(SCORED)
    assert (first["f1"], last["f1"]) == (2 * 30 / (32 + 45), 1)
    assert first["interval"][0] < first["f1"] < first["interval"][1]
    assert curve(tmp_path).points(dict(list(SCORED.items())[:19])) == []
    assert Curve(tmp_path / "rounds.jsonl", "another text").rounds == []


@pytest.mark.parametrize(("entities", "asked"), [(5, 8), (1, 40), (0, 26)])
def test_scoring_sentences_are_asked_until_they_give_an_f1_or_plainly_cannot(entities, asked):
    scored, spans = [], tuple((at, at + 1, "LOC") for at in range(entities))
    for sentences in range(300):
        if wants_scoring(sentences, scored):
            assert sentences > 50 + 2 * len(scored)
            scored.append(Answer(kind="scoring", text="ABCDE", spans=spans))
    assert len(scored) == asked
    assert [wants_scoring(0, scored[:count], measuring=True) for count in (0, asked)] == [True, False]
