"""The folders that these tests log are a real run and a real sweep, from tests/released."""

import socket

import pytest

from weaktag.platform.tracking.tracker import open_experiment


class Logged:
    """What MLflow holds in this test's experiment."""

    def __init__(self):
        with open_experiment() as experiment:
            self.client, self.id = experiment.client, experiment.id

    def runs(self):
        runs = self.client.search_runs([self.id])
        assert len({run.info.run_name for run in runs}) == len(runs), "a run was logged twice"
        return {run.info.run_name: run for run in runs}

    def history(self, run, metric):
        return sorted((point.step, point.value) for point in self.client.get_metric_history(run.info.run_id, metric))

    def files(self, run, folder=None):
        return {file.path for file in self.client.list_artifacts(run.info.run_id, folder)}


@pytest.fixture(autouse=True)
def stored(request, monkeypatch, released):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", request.node.name)
    return released("e37006e")


@pytest.fixture
def logged():
    """Opens the experiment that runs now go to."""
    return Logged


@pytest.fixture
def reserved_port():
    """A socket on loopback that refuses connections until it is told to listen."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved
