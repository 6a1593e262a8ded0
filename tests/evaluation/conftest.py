"""Corpora and votes written out in a small notation, and a page as a browser's parser sees it."""

import re
from html.parser import HTMLParser

import numpy as np
import pytest

from weaktag.datasets.corpus import Corpus
from weaktag.datasets.tags import join_words, parse_tag, tagged_record
from weaktag.evaluation.votes import Votes


def _corpus(*sentences, complete=False):
    """`to [New York]LOC now`, with words apart by spaces."""
    records = []
    for sentence in sentences:
        words, tags = [], []
        for inside, label, word in re.findall(r"\[(.+?)\](\S+)|(\S+)", sentence):
            words += (inside or word).split()
            tags += [f"{'I' if i else 'B'}-{label}" for i in range(len(inside.split()))] or ["O"]
        records.append(tagged_record(*join_words(words), [parse_tag(tag) for tag in tags]))
    return Corpus.of(records, complete=complete)


def _probabilities(labelled, opinion):
    classes = np.zeros(labelled.sentences.word_count, dtype=int)
    for span in opinion.entities:
        classes[span.start : span.end] = 1 + labelled.types.index(span.label)
    count = 1 + len(labelled.types)
    return 0.97 * np.eye(count)[classes] + 0.03 / count


@pytest.fixture
def corpus():
    return _corpus


@pytest.fixture
def votes():
    """Each row is a sentence as labelled, then as the voters see it, then as those do that never saw its strings."""

    def make(*rows):
        rows = [[row] if isinstance(row, str) else list(row) for row in rows]
        labelled, seen, unseen = (_corpus(*(row[min(i, len(row) - 1)] for row in rows)) for i in range(3))
        return Votes(
            labelled,
            labelled.types,
            _probabilities(labelled, seen),
            _probabilities(labelled, unseen),
            list(seen.entities),
        )

    return make


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self._pieces = set(), [], []
        self.feed(html)
        self.text = " ".join(" ".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self._pieces.append(data)

    @property
    def addresses(self):
        found = [value for name, value in self.attributes if name in ("src", "href", "srcset", "action")]
        return found + re.findall(r"url\(|@import", self.text)


@pytest.fixture
def page():
    return Page
