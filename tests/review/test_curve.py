import pytest

from weaktag.datasets.spans import Span
from weaktag.review.curve import Curve

ENTITIES = [Span(10 * number, 10 * number + 2, "LOC") for number in range(60)]
SCORED = {Span(span.start, span.start + 10, ""): [span] for span in ENTITIES}


def curve(tmp_path, *rounds):
    made = Curve(tmp_path / "rounds.jsonl", "one")
    for answers, found in rounds:
        made.add(answers, found)
    return made


def test_every_round_is_scored_on_the_answered_sentences_alone_and_outlives_the_process(tmp_path):
    wrong = [Span(5, 6, "LOC"), Span(300, 302, "PER"), Span(900, 901, "LOC")]
    curve(tmp_path, (0, [*ENTITIES[:30], *wrong]), (5, ENTITIES))
    first, last = curve(tmp_path).describe(SCORED, 100)["points"]
    assert (first["f1"], last["f1"]) == (2 * 30 / (32 + 60), 1)
    assert first["interval"][0] < first["f1"] < first["interval"][1]
    assert Curve(tmp_path / "rounds.jsonl", "another text").rounds == []


@pytest.mark.parametrize(
    ("rounds", "trend"),
    [
        ([(0, 30), (20, 50)], "early"),
        ([(0, 30), (30, 50)], "helping"),
        ([(0, 10), (30, 20), (60, 21)], "unsure"),
        ([(0, 30), (30, 50), (60, 50)], "flat"),
    ],
)
def test_it_says_whether_answers_still_help(tmp_path, rounds, trend):
    made = curve(tmp_path, *((answers, ENTITIES[:found]) for answers, found in rounds))
    assert made.describe(SCORED, 100)["trend"] == trend


@pytest.mark.parametrize(("sentences", "set_aside", "trend"), [(9, 100, "waiting"), (9, 9, "short"), (60, 100, "rare")])
def test_a_few_entities_give_no_f1(tmp_path, sentences, set_aside, trend):
    scored = {sentence: spans * (sentence.start < 30) for sentence, spans in list(SCORED.items())[:sentences]}
    described = curve(tmp_path, (0, ENTITIES)).describe(scored, set_aside)
    assert (described["trend"], described["points"]) == (trend, [])
