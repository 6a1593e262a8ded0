"""The span head's CPU time as a multiple of the CRF's, on GENIA with a frozen encoder.

The two take turns, and each keeps its fastest round.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from weaktag.algorithms.auto import Auto
from weaktag.algorithms.baselines import Simple
from weaktag.algorithms.conformance import InMemoryRunner
from weaktag.models.architecture import DEFAULT_ENCODER
from weaktag.models.tagger import Tagger
from weaktag.options import DataOptions
from weaktag.sources.preparation import prepare

ROUNDS, STEPS = 3, 60


def main() -> None:
    corpus = prepare(DataOptions.of("genia", text_sentences=1100, dev="none", test="none")).train
    some = corpus.sentences.select(np.arange(40))
    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def timed(name: str, decoder: str, work: Callable[..., Any], *arguments: Any) -> Any:
        began = time.process_time()
        result = work(*arguments)
        seconds[name][decoder].append(time.process_time() - began)
        return result

    for decoder in ("crf", "spans") * ROUNDS:
        settings: dict[str, Any] = {"encoder": DEFAULT_ENCODER, "layers": 0, "decoder": decoder, "steps": STEPS}
        runner = InMemoryRunner()
        for algorithm in (Auto(**settings, voters=1), Simple(**settings)):
            task = algorithm.task(corpus, None, 0, "cpu")
            [member] = timed(f"training {type(algorithm).__name__}", decoder, algorithm.train, task, runner).members
        tagger = Tagger.of(task.architecture, [runner.weights[member.key]])
        timed("tagging", decoder, tagger.entities, some)
        timed("tagging from cached features", decoder, tagger.entities, corpus.sentences, True)
    for name, each in seconds.items():
        print(f"{name}: {min(each['spans']) / min(each['crf']):.2f} times the CRF's {min(each['crf']):.2f} s")


if __name__ == "__main__":
    main()
