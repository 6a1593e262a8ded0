import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from weaktag.platform.tracking.mlflow_client import Destination

RELEASED = Path(__file__).parents[2] / "released" / "mlflow"


class Logged:
    """What MLflow holds in this test's experiment."""

    def __call__(self):
        destination = Destination()
        runs = destination.client.search_runs([destination.experiment_id])
        assert len({run.info.run_name for run in runs}) == len(runs), "a run was logged twice"
        return {run.info.run_name: run for run in runs}

    def statuses(self):
        return {name: run.info.status for name, run in self().items()}

    def history(self, name, metric):
        points = Destination().client.get_metric_history(self()[name].info.run_id, metric)
        return sorted((point.step, point.value) for point in points)

    def files(self, name):
        return {file.path for file in Destination().client.list_artifacts(self()[name].info.run_id)}


@dataclass
class Sweep:
    folder: Path
    result: dict

    def summarise(self, summary):
        (self.folder / "sweep.json").write_text(json.dumps({"id": "its id", "summary": summary}))

    def record(self, *statuses):
        lines = []
        for number, status in enumerate(statuses, 1):
            trial = {"trial": number, "status": status, "algorithm": "cupul", "label": "cupul", "data": "crops"}
            trial |= {"seed": 0, "varied": {"gamma": float(number)}, "stage_f1": [0.25] * (status == "stopped")}
            lines.append(json.dumps(trial | {"error": "No memory." if status == "failed" else None}) + "\n")
            (self.folder / "trials" / f"{number}.json").write_text(json.dumps(self.result))
        (self.folder / "partial").write_text("".join(lines))
        (self.folder / "partial").replace(self.folder / "trials.jsonl")


@pytest.fixture(autouse=True)
def logged(request, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", request.node.name)
    return Logged()


@pytest.fixture
def released():
    """What the first release wrote for one run: its result, the journal of its calls to MLflow, and its pyfunc."""
    return RELEASED


@pytest.fixture
def result():
    return json.loads((RELEASED / "result.json").read_text())


@pytest.fixture
def run_folder(tmp_path, result):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "result.json").write_text(json.dumps(result))
    return tmp_path / "run"


@pytest.fixture
def sweep(tmp_path, result):
    (tmp_path / "sweep" / "trials").mkdir(parents=True)
    made = Sweep(tmp_path / "sweep", result)
    made.summarise(None)
    return made
