"""What every runner shares: who is told about fits, and how one fit gets from the store back into it."""

import socket
from collections.abc import Collection, Sequence
from dataclasses import replace

from weaktag.models.training.fit import Event, Fit, FitResult, Listener
from weaktag.platform.store import Store


class Observer:
    """Hears about fits, in the thread that called `run`. If a method raises, the fits in progress are cancelled."""

    def planned(self, fits: Sequence[Fit], missing_keys: Collection[str]) -> None:
        """An algorithm has asked for these fits, of which the store lacks `missing_keys`."""

    def event(self, fit: Fit, event: Event) -> None:
        """From a fit that this runner trains. Each `StageEnded` comes once, in order, and before `finished`."""

    def finished(self, fit: Fit, result: FitResult, reused: bool) -> None:
        """`reused` says that the store had it, or that another process trained it meanwhile."""


def train_into(store: Store, fit: Fit, listener: Listener, *, via: str, node: str | None = None) -> None:
    """Do in this process whatever the store lacks of a fit, so that it is safe to call again after any failure.

    Where and how the fit was trained join its facts.
    """
    if store.holds(fit):
        return
    import torch

    from weaktag.models.training.loop import execute

    result, weights = execute(fit, store.weights(fit.start) if fit.start else None, listener, store)
    place = {"via": via, "host": socket.gethostname(), "node": node, "threads": torch.get_num_threads()}
    store.publish(replace(result, facts={**result.facts, **place}), weights)
