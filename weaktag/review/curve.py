"""F1 against the answers given, on the random sentences that are kept for scoring."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from weaktag.datasets.spans import Span
from weaktag.evaluation.scores import interval, paired_p_value, total_f1

LEAST_ENTITIES = 20
"""With fewer in the scoring sentences, no F1 is shown."""
_RARE_AFTER = 40
"""If this many scoring sentences do not have those entities, entities are rare."""
_LOOK_BACK = 30
"""The latest model is compared with one that had at least this many answers fewer."""
_SURE = 0.15
_SETTLED_ENTITIES = 50


@dataclass(frozen=True)
class _Round:
    identity: str
    answers: int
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

    def add(self, answers: int, found: Sequence[Span]) -> None:
        new = _Round(identity=self._identity, answers=answers, found=[(it.start, it.end, it.label) for it in found])
        if new not in self.rounds[-1:]:
            self._keep(new)
            with suppress(OSError), self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(asdict(new)) + "\n")

    def _keep(self, new: _Round) -> None:
        """A model from as many answers or more has been overtaken by a change of the answers."""
        self.rounds = [*(earlier for earlier in self.rounds if earlier.answers < new.answers), new]

    def describe(self, scored: Mapping[Span, Sequence[Span]], set_aside: int) -> dict[str, Any]:
        """`scored` has each answered scoring sentence with its entities, of `set_aside` sentences in all."""
        rounds, entities = self.rounds, sum(map(len, scored.values()))
        described = {"sentences": len(scored), "entities": entities, "points": []}
        if entities < LEAST_ENTITIES:
            return described | _too_few(len(scored), entities, set_aside)
        if not rounds:
            return described | {"trend": "waiting", "message": "F1 appears when the first model is ready."}
        counts = [_counts(each, scored) for each in rounds]
        points = [
            {"answers": each.answers, "f1": total_f1(count), "interval": interval(count)}
            for each, count in zip(rounds, counts, strict=True)
        ]
        earlier = [index for index, each in enumerate(rounds) if each.answers <= rounds[-1].answers - _LOOK_BACK]
        if not earlier:
            return described | {"points": points, "trend": "early", "message": "It is too early to see a trend."}
        since = rounds[-1].answers - rounds[earlier[-1]].answers
        return described | {"points": points} | _trend(counts[earlier[-1]], counts[-1], since, entities)


def scoring_is_futile(sentences: int, entities: int) -> bool:
    """Whether an F1 is so far off that the user's time is better spent on other questions."""
    return sentences >= _RARE_AFTER and 2 * entities < LEAST_ENTITIES


def _too_few(sentences: int, entities: int, set_aside: int) -> dict[str, Any]:
    if sentences >= _RARE_AFTER:
        message = (
            f"Entities are too rare here for a random sample to say much: {sentences} scoring sentences have "
            f"{entities}{', so no more are drawn' * scoring_is_futile(sentences, entities)}. "
            "Judge the tagger under Try it, or on a test set of your own."
        )
        return {"trend": "rare", "message": message}
    if sentences >= set_aside:
        return {"trend": "short", "message": "The text is too short to set enough sentences aside for an F1."}
    message = f"F1 appears once the scoring sentences have {LEAST_ENTITIES} entities. So far they have {entities}."
    return {"trend": "waiting", "message": message}


def _trend(before: np.ndarray, now: np.ndarray, answers: int, entities: int) -> dict[str, Any]:
    change = 100 * (total_f1(now) - total_f1(before))
    moved = f"The last {answers} answers changed F1 by {change:+.1f}"
    if paired_p_value(now, before) < _SURE:
        return {"trend": "helping", "message": f"{moved}, so answers are still helping."}
    if change >= 1 or entities < _SETTLED_ENTITIES:
        return {"trend": "unsure", "message": f"{moved}. It takes more scoring sentences to tell if they helped."}
    return {"trend": "flat", "message": f"{moved}. More answers have stopped helping, as far as this sample shows."}


def _counts(model: _Round, scored: Mapping[Span, Sequence[Span]]) -> np.ndarray:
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
