"""Finish: the full tagger, trained on the whole text with the answers, as an ordinary run."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.errors import WeaktagError
from weaktag.models.digests import digest_of
from weaktag.options import TrainingOptions
from weaktag.platform.attempts import attempt, run_identity, task_for
from weaktag.platform.run_folder import Run, publish
from weaktag.platform.runners import open_runner
from weaktag.platform.store import Store
from weaktag.platform.tracking.tracker import tracked
from weaktag.platform.work import Observer
from weaktag.review.folder import LINKS, RUN
from weaktag.review.learning import ALGORITHM
from weaktag.sources.preparation import Data


def train_tagger(
    data: Data,
    recipe: TrainingOptions,
    folder: Path,
    review: Mapping[str, Any],
    observer: Observer,
    forecast: Callable[[int], None],
) -> Run:
    """`data.dev` is only scored. `review` says in `result.json` what the tagger was made from.

    A run is published by replacing its whole folder, so it gets one of its own, which the answers are not in.
    """
    for link in (folder / name for name in LINKS):
        if link.exists() and not link.is_symlink():
            raise WeaktagError(f"{link} was not written by this review, and is in the way. Move it elsewhere.")
    algorithm, store = make_algorithm(ALGORITHM, recipe.settings), Store()
    with open_runner("local", store, observer=observer) as runner:
        task = task_for(algorithm, replace(data, dev=None), recipe.seed, runner.device)
        if (minutes := round((algorithm.expected_seconds(task) or 0) / 60)) >= 2:
            forecast(minutes)
        identity = digest_of([run_identity(algorithm, data, recipe.seed), str(folder)])
        with tracked(folder / RUN, identity, f"review of {data.sources.name}"):
            made = attempt(ALGORITHM, algorithm, task, data, runner, store)
            run = publish(folder / RUN, made, {**made.result(), "review": review})
            for name in LINKS:
                (folder / name).unlink(missing_ok=True)
                if (folder / RUN / name).exists():
                    (folder / name).symlink_to(Path(RUN, name))
    return run
