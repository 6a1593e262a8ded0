from collections import Counter

import pytest

from weaktag.datasets.corpus import Span
from weaktag.datasets.spans import Spans
from weaktag.options import TrainingOptions
from weaktag.platform.work import Observer
from weaktag.review.learning import labels_are_poor
from weaktag.review.session import Reply


@pytest.mark.parametrize(
    ("sentences", "changed", "poor"),
    [(40, "nothing", False), (40, "a few", False), (40, "wrong", True), (40, "missed", True), (2, "wrong", False)],
)
def test_labels_are_poor_once_many_are_wrong_or_missing_in_the_answered_sentences(review, sentences, changed, poor):
    text = review().text
    corpus, clean = text.corpus, {}
    for number, whole in enumerate(map(text.sentence, range(sentences))):
        labels = list(Spans(corpus.entities).overlapping(whole.start, whole.end))
        others = [
            Span(it, it + 1, "CROP")
            for it in range(whole.start, whole.end)
            if not Spans(labels).overlapping(it, it + 1)
        ]
        answers = {"nothing": labels, "a few": labels * bool(number % 3), "wrong": [], "missed": labels + others[:5]}
        clean[number] = answers[changed]
    assert labels_are_poor(corpus, clean) == poor


def test_terms_hardly_move_other_words_and_good_labels_keep_their_voters_until_finish(review, tiny_encoder):
    session = review()
    settings = {"encoder": tiny_encoder, "voters": 1, "steps": 30, "batch_size": 8, "learning_rate": 0.003}
    session.recipe, text = TrainingOptions.of(settings=settings | {"layers": 0}), session.text

    frequent = dict(Counter(filter(str.islower, text.corpus.sentences.words.to_pylist())).most_common(15))
    answered = {it.start for term in frequent for it in text.occurrences.of(term)}

    def other_words_marked(tagger):
        found = tagger.entities(text.corpus.sentences, cache=True)
        return len({word for it in found for word in range(it.start, it.end)} - answered)

    start = session.retrain(terms=False).tagger
    lines = [session.answer(Reply("term", term, type="CROP")).line for term in frequent]
    mended = session.retrain(terms=False).tagger
    before, after = other_words_marked(start), other_words_marked(mended)
    mended.outside_bias = start.outside_bias
    assert abs(after - before) < abs(other_words_marked(mended) - before)
    for line in reversed(lines):
        session.undo(line)

    for number in sorted({*range(30)} - {*text.scoring}):
        whole = text.sentence(number)
        labels = Spans(text.corpus.entities).overlapping(whole.start, whole.end)
        spans = tuple((it.start - whole.start, it.end - whole.start, it.label) for it in labels)
        session.answer(Reply("sentence", text.texts[number], spans))
    assert len(session.retrain(terms=False).tagger.networks) == 2
    assert session.finishing_recipe(session.log.current, Observer()).settings["dev_use"] == "mixed"
