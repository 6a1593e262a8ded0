"""How good the tagger is on the scoring sentences, and how many of those that takes."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from weaktag.datasets.spans import Span
from weaktag.evaluation.scores import interval, total_f1
from weaktag.review.answers import Answer

GOALS = (50, 100, 200)
"""The numbers of sentences that the page asks for in turn. Each doubling adds less than the one before."""
LEAST_ENTITIES, _ENOUGH_ENTITIES = 20, 40
"""Entities in the scoring sentences. F1 is shown from the first number, and asking stops at the second."""
_MOST_SCORING = 50

Scored = Mapping[Span, Sequence[Span]]
"""Each answered scoring sentence with its entities."""


def wants_scoring(sentences: int, scored: Sequence[Answer], measuring: bool = False) -> bool:
    """Whether to ask for a scoring sentence, given how many training `sentences` are answered, or for `measuring`.

    They are not trained on, so none is due before the first goal, or if entities are too rare for an F1.
    """
    entities = sum(len(answer.spans) for answer in scored)
    futile = 2 * len(scored) > _MOST_SCORING and entities * _MOST_SCORING < LEAST_ENTITIES * len(scored)
    due = len(scored) < min(_MOST_SCORING, (sentences - GOALS[0] + 1) // 2) and entities < _ENOUGH_ENTITIES
    return not futile and (due or (measuring and entities < LEAST_ENTITIES))


@dataclass(frozen=True)
class _Round:
    identity: str
    answers: int
    """The sentences that it learnt from."""
    found: list[tuple[int, int, str]]
    """The model's entities in all the sentences that are set aside, answered or not."""


class Curve:
    """Each round's entities are kept, so all rounds are scored on the same sentences, however late those are answered.

    The file is only a record: lines that are damaged, or are from another text or other settings, are passed over.
    """

    def __init__(self, path: Path, identity: str) -> None:
        self._path, self._identity = path, identity
        self.rounds: list[_Round] = []
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError, KeyError, TypeError):
                if (earlier := json.loads(line))["identity"] == identity:
                    found = [(int(start), int(end), str(label)) for start, end, label in earlier["found"]]
                    self._keep(_Round(identity, int(earlier["answers"]), found))

    def add(self, sentences: int, found: Sequence[Span]) -> None:
        new = _Round(self._identity, sentences, [(it.start, it.end, it.label) for it in found])
        if new not in self.rounds[-1:]:
            self._keep(new)
            with suppress(OSError), self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(asdict(new)) + "\n")

    def _keep(self, new: _Round) -> None:
        """Add the round. Earlier rounds with as many sentences or more are outdated by changed answers, and go."""
        self.rounds = [*(earlier for earlier in self.rounds if earlier.answers < new.answers), new]

    def points(self, scored: Scored) -> list[dict[str, Any]]:
        """Each round's F1 with its 95% interval. There are none while the scoring sentences have too few entities."""
        if sum(map(len, scored.values())) < LEAST_ENTITIES:
            return []
        counts = {each.answers: _counts(each, scored) for each in self.rounds}
        return [{"sentences": at, "f1": total_f1(it), "interval": interval(it)} for at, it in counts.items()]


def _counts(model: _Round, scored: Scored) -> np.ndarray:
    """[sentences, 3]: the correct, predicted and gold entities, as `evaluation.scores` takes them."""
    found, starts = set(model.found), np.sort([start for start, _, _ in model.found])
    return np.array(
        [
            [
                sum((span.start, span.end, span.label) in found for span in gold),
                starts.searchsorted(sentence.end) - starts.searchsorted(sentence.start),
                len(gold),
            ]
            for sentence, gold in scored.items()
        ]
    )
