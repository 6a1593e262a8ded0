"""Training can fail without an error. These checks say so."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.datasets.spans import Span
from weaktag.models.features import examples_of_each_type

_CHECKED_SENTENCES = 300
_EXPECTED_MENTIONS = 8
"""A type is missed only if the text, at the labels' rate, would hold this many of its mentions."""
_REMEDIES = (
    "More labels help most: add terms, or answer questions in `weaktag review`. Longer training (--set steps=N) "
    "may help too, and with cupul a higher gamma or a lower exponent."
)


def collapse_warnings(corpus: Corpus, predicted: Sequence[Span], sentences: Sentences) -> list[str]:
    """What is implausible in `predicted`, the entities found in `sentences` after training on `corpus`."""
    if not predicted:
        return [f"The model predicts no entity. {_REMEDIES}"]
    warnings = []
    scale = sentences.word_count / corpus.sentences.word_count
    found, given = (Counter(span.label for span in spans) for spans in (predicted, corpus.entities))
    expected = {name: count * scale for name, count in sorted(given.items()) if count * scale >= _EXPECTED_MENTIONS}
    if lost := [name for name, count in expected.items() if found[name] <= 0.05 * count]:
        named = ", ".join(f"{name} ({given[name]:,} labels)" for name in lost)
        warnings.append(f"The model {'almost ' * any(found[name] for name in lost)}never predicts {named}. {_REMEDIES}")
    rate = sum(span.end - span.start for span in predicted) / sentences.word_count
    labelled = sum(span.end - span.start for span in corpus.entities) / corpus.sentences.word_count
    if rate > max(0.6, min(0.95, 3 * labelled), labelled):
        warnings.append(
            f"The model takes {rate:.0%} of all words for entities, against {labelled:.0%} in the labels. With auto or "
            "cupul raise outside_bias; with k-fold lower rounds. M-CRF and the perceptrons do this by their nature."
        )
    return warnings


def sentences_to_check(corpus: Corpus) -> Sentences:
    """Sentences from all over the corpus, and some with each type, however rare."""
    count = len(corpus.sentences)
    spread = np.linspace(0, count - 1, min(count, _CHECKED_SENTENCES), dtype=np.int64)
    return corpus.sentences.select(np.union1d(spread, examples_of_each_type(corpus)))
