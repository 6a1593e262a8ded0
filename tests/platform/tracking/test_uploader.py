import json
import os
import shutil
from dataclasses import asdict

import pytest

from weaktag.platform.tracking.mlflow_client import Destination
from weaktag.platform.tracking.pending import Entry, experiment_name, notes, notes_folder
from weaktag.platform.tracking.uploader import send


def leave_note(folder, result, identity="a", title="run"):
    notes_folder().mkdir(parents=True, exist_ok=True)
    entry = Entry(identity, title, "FINISHED", folder=folder and str(folder), result=result)
    (notes_folder() / f"{len(notes())}.1.json").write_text(json.dumps(asdict(entry)))


def send_all():
    send(Destination(), None, set())


def test_an_earlier_versions_journal_arrives_and_its_run_is_continued(released, run_folder, result, logged):
    journal = notes_folder() / "0-journal"
    journal.mkdir(parents=True)
    text = (released / "entries.jsonl").read_text()
    calls = [json.loads(line) for line in text.split("\n") if line]
    (journal / "entries.jsonl").write_text(text[: text.rindex('"action": "end"')])  # As a kill would leave it.
    kept = journal / next(call["attached"] for call in calls if call["action"] == "artifact")
    kept.parent.mkdir()
    shutil.copy(released / "result.json", kept)
    send_all()
    [(title, before)] = logged().items()
    assert (before.info.status, logged.files(title), notes()) == ("KILLED", {"result.json"}, [])
    curve = logged.history(title, "loss/voter/2")
    assert len(curve) > 1

    leave_note(run_folder, result, calls[0]["run"], title)
    leave_note(run_folder, result, "another", "from the folder alone")
    send_all()
    after, fresh = logged()[title], logged()["from the folder alone"]
    assert (after.info.run_id, after.info.status) == (before.info.run_id, "FINISHED")
    assert len(logged.history(title, "stage/dev/f1")) == len(result["scores"]["stages"])
    assert fresh.data.metrics == {name: v for name, v in before.data.metrics.items() if not name.startswith("loss/")}
    assert fresh.data.params == before.data.params
    assert fresh.data.tags.keys() == before.data.tags.keys()


def test_a_run_that_is_logged_again_repeats_no_point_and_keeps_its_parameters(result, logged):
    result["scores"]["dev"]["types"]["R&D"] = {"f1": 0.25}
    curve = [[1, float("nan")], *([step, 1 / step] for step in range(2, 1202))]
    for length, seed in ((1, 0), (1201, 1), (1201, 2)):
        result["fits"][1]["curve"], result["seed"] = curve[:length], seed
        leave_note(None, result)
        send_all()
    assert [step for step, _ in logged.history("run", "loss/voter/2")] == list(range(1, 1202))
    assert logged.history("run", "dev/types/R_x26_D/f1") == [(0, 0.25)]
    assert logged()["run"].data.params["seed"] == "0"


@pytest.mark.parametrize("replaced", [False, True])
def test_scores_outlive_a_folder_that_goes_during_an_outage(replaced, run_folder, result, logged, caplog):
    leave_note(run_folder, result)
    (run_folder / "result.json").write_text("{}") if replaced else shutil.rmtree(run_folder)
    send_all()
    assert (logged()["run"].data.metrics["fits_trained"], logged.files("run"), notes()) == (3, set(), [])
    assert f"MLflow does not get what {run_folder} held" in caplog.text


def test_an_artifact_store_that_is_down_leaves_no_run_running(run_folder, result, logged, tmp_path):
    blocked = tmp_path / "blocked"
    blocked.write_text("a file where the artifacts' folder should be")
    Destination().client.create_experiment(experiment_name(), (blocked / "artifacts").as_uri())
    leave_note(run_folder, result)
    with pytest.raises(NotADirectoryError):
        send_all()
    assert logged.statuses() == {"run": "FINISHED"}
    blocked.unlink()
    send_all()
    assert (logged.files("run"), notes()) == ({"result.json"}, [])


def test_only_uploads_may_take_long(run_folder, result, monkeypatch):
    seconds = {}
    for call in ("log", "upload"):
        monkeypatch.setattr(
            Destination, call, lambda *_, call=call: seconds.update({call: os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"]})
        )
    for _ in range(2):
        leave_note(run_folder, result)
        send_all()
        assert seconds == {"log": "20", "upload": "1800"}
