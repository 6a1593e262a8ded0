import pytest

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span
from weaktag.datasets.tags import keep_share
from weaktag.datasets.words import segment
from weaktag.errors import WeaktagError

CORPUS = Corpus.of([segment("New York beats Oslo", [Span(0, 8, "A"), Span(15, 19, "B")])] * 20, complete=True)


def test_a_share_of_the_entities_stays_whole_and_the_rest_is_unknown():
    half = keep_share(CORPUS, 0.5, seed=1)
    assert len(half.entities) == 20
    assert set(keep_share(CORPUS, 0.2, seed=1).entities) < set(half.entities) < set(CORPUS.entities)
    assert not half.complete
    labelled = sum(span.end - span.start for span in half.entities)
    assert sum(len(record.unknown) for record in half.records()) == 80 - labelled


def test_the_seed_decides():
    assert keep_share(CORPUS, 0.5, 1).digest == keep_share(CORPUS, 0.5, 1).digest != keep_share(CORPUS, 0.5, 2).digest


def test_a_percentage_is_refused():
    with pytest.raises(WeaktagError, match="between 0 and 1"):
        keep_share(CORPUS, 50, 0)
