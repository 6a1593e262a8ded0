"""How good the tagger is on the scoring sentences, how many of those that takes, and what to do next."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from weaktag.datasets.spans import Span
from weaktag.evaluation.scores import interval, total_f1
from weaktag.review.answers import Answer

GOAL = 50
"""The advice is renewed after this many sentences. Between those points it stays, whatever F1 does."""
LEAST_ENTITIES, _ENOUGH_ENTITIES = 20, 40
"""Of the scoring sentences: with fewer no F1 is shown, and with enough no more are asked about."""
_MOST_SCORING, _ENOUGH_UNSCORED = 50, 200
_WORTH_GOING_ON = 0.02

Scored = Mapping[Span, Sequence[Span]]
"""Each answered scoring sentence with its entities, in the order of answering."""


def wants_scoring(sentences: int, scored: Sequence[Answer], measuring: bool = False) -> bool:
    """Whether a scoring sentence is due after that many to learn from, or because the user is `measuring`.

    The advice needs no F1 before the second goal, so none is due before the first. Nor is any where entities are rare.
    """
    entities = sum(len(answer.spans) for answer in scored)
    futile = 2 * len(scored) > _MOST_SCORING and entities * _MOST_SCORING < LEAST_ENTITIES * len(scored)
    due = len(scored) < _scoring_due(sentences) and entities < _ENOUGH_ENTITIES
    return not futile and (due or (measuring and entities < LEAST_ENTITIES))


def _scoring_due(sentences: int) -> int:
    return min(_MOST_SCORING, max(0, sentences - GOAL + 1) // 2)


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
        """A model from as many sentences or more has been overtaken by a change of the answers."""
        self.rounds = [*(earlier for earlier in self.rounds if earlier.answers < new.answers), new]

    def points(self, scored: Scored) -> list[dict[str, Any]]:
        """Each round's F1 with its 95% interval. There are none while the scoring sentences have too few entities."""
        if sum(map(len, scored.values())) < LEAST_ENTITIES:
            return []
        counts = {each.answers: _counts(each, scored) for each in self.rounds}
        return [{"sentences": at, "f1": total_f1(it), "interval": interval(it)} for at, it in counts.items()]

    def advice(self, sentences: int, scored: Scored) -> tuple[bool, str]:
        """Whether to finish, and the advice in words. It rests on what was known at each multiple of `GOAL`."""
        for reached in range(2 * GOAL, sentences + 1, GOAL):
            known = dict(islice(scored.items(), _scoring_due(reached)))
            if sum(map(len, known.values())) < LEAST_ENTITIES:
                if reached >= _ENOUGH_UNSCORED:
                    return (
                        True,
                        "Train the tagger under Finish. Entities are too rare here to measure any further gain.",
                    )
            elif (gain := self._gain(reached, known)) is not None and gain < _WORTH_GOING_ON:
                return (
                    True,
                    f"Train the tagger under Finish. Sentences {reached - GOAL + 1} to {reached} showed no clear gain.",
                )
        goal = (sentences // GOAL + 1) * GOAL
        return False, f"Give the tagger {goal} sentences to learn from. It has {sentences}."

    def _gain(self, reached: int, scored: Scored) -> float | None:
        """In F1, from the `GOAL` sentences up to `reached`. It is None until they are learnt."""
        marks = (reached - GOAL, reached)
        before, now = (next((it for it in self.rounds if it.answers >= mark), None) for mark in marks)
        if before is None or now is None or before is now:
            return None
        return total_f1(_counts(now, scored)) - total_f1(_counts(before, scored))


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
