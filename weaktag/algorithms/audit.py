"""The voters of an audit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.cupul.algorithm import CuPUL
from weaktag.algorithms.task import Runner, Task
from weaktag.algorithms.voters import Voters, usual_use
from weaktag.evaluation.votes import Votes
from weaktag.models.architecture import BILSTM, Device
from weaktag.sources.preparation import Data


@dataclass(frozen=True)
class AuditVotes:
    algorithm: CuPUL
    task: Task
    votes: Votes
    tuned: Votes | None
    """The votes after tuning on the clean sentences. None if those are too few, or the voters kept no weights."""


def audit_votes(settings: Mapping[str, Any], data: Data, seed: int, runner: Runner, device: Device) -> AuditVotes:
    """Train CuPUL's voters, which are frozen on every device unless `settings` give `layers`."""
    algorithm = make_algorithm("cupul", settings)
    assert isinstance(algorithm, CuPUL)
    if algorithm.layers is None and (algorithm.encoder or "").lower() != BILSTM:
        algorithm = replace(algorithm, layers=0)
    task = algorithm.task(data.train, data.dev, seed, device)
    voters = Voters.train(algorithm, task, runner, bias=algorithm.given_bias)
    tuned = None
    if data.clean is not None and (use := usual_use(data.clean)) != "none" and voters.fits[0].leaves_weights:
        further = voters.tuned_on(data.clean, use)
        tuned = further.votes(further.predictions())
    return AuditVotes(algorithm, task, voters.votes(voters.predictions()), tuned)
