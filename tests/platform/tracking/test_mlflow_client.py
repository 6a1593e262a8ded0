import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig

import pytest

from weaktag.cli.ui import serve
from weaktag.errors import WeaktagError
from weaktag.platform.tracking.mlflow_client import Destination, safe_name
from weaktag.platform.tracking.pending import Entry, experiment_name


def test_any_type_has_its_own_name_that_mlflow_accepts():
    from mlflow.utils.validation import _validate_metric

    types = [
        "R&D",
        "R+D",
        "R_D",
        "人名",
        "e\u0301",
        "a/b",
        "a//b",
        "/",
        "..",
        "..x",
        ".",
        "",
        "a:b",
        "x" * 300,
        "x" * 301,
    ]
    names = [safe_name(name) for kind in types for name in (kind, f"dev/{kind}/f1")]
    assert len(set(names)) == len(names)
    for name in names:
        _validate_metric(name, 1.0, 0, 0)


ANSWER = """
import json, sys
from importlib.util import find_spec
from mlflow.pyfunc import load_model, scoring_server
assert find_spec("weaktag") is None
model = load_model(sys.argv[1])
for request in json.loads(sys.argv[2]):
    print(scoring_server.invocations(json.dumps(request), "application/json", model, None).response)
"""


def test_logged_models_share_one_encoder_and_tag_raw_text(make_fit, store, tmp_path, logged, released, monkeypatch):
    import mlflow.pyfunc
    import pandas as pd

    from weaktag.models.tagger import Tagger
    from weaktag.models.training.fit import Stage
    from weaktag.platform.runners import open_runner

    fit = make_fit(stages=(Stage("only", make_fit().stages[0].objective, 60),))
    with open_runner("local", store) as runner:
        tagger = Tagger.of(fit.architecture, [store.weights(runner.run([fit])[0].checkpoint)])
    destination, artifacts = Destination(), tmp_path / "artifacts"
    destination.client.create_experiment(experiment_name(), artifacts.as_uri())
    for name in ("first", "second"):
        tagger.save(tmp_path / name)
        destination.upload(Entry(name, name, model=str(tmp_path / name)))
    assert len(list(artifacts.rglob("model.safetensors"))) == 1
    assert not [path for path in artifacts.rglob("*") if path.suffix in (".pkl", ".pt", ".bin")]

    texts = [record.text for record in make_fit.corpus.slice(0, 3).records()]
    expected = tagger.tag(texts)
    assert any(record["spans"] for record in expected)
    shutil.copytree(released / "model", tmp_path / "released")
    shutil.move(tmp_path / "first", tmp_path / "released" / "artifacts" / "model")
    assert mlflow.pyfunc.load_model(str(tmp_path / "released")).predict(texts) == expected

    shutil.rmtree(tmp_path / "second")
    shutil.rmtree(artifacts / logged()["first"].info.run_id)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", destination.uri)
    model = mlflow.pyfunc.load_model(f"runs:/{logged()['second'].info.run_id}/model")
    assert model.predict(texts) == model.predict(pd.DataFrame({"id": [1, 2, 3], "text": texts})) == expected
    assert model.predict(texts[0]) == tagger.tag(texts[:1])
    assert model.predict(texts, {"threshold": 1.0}) == tagger.tag(texts, 1.0) != expected

    requests = [
        {"inputs": texts},
        {"instances": [{"text": text} for text in texts]},
        {"dataframe_records": [{"id": 1, "text": text} for text in texts]},
        {"dataframe_split": {"columns": ["text"], "data": [[text] for text in texts]}},
    ]
    # -S leaves out the installed weaktag, so only the model's own copy can answer.
    command = [
        sys.executable,
        "-S",
        "-c",
        ANSWER,
        f"runs:/{logged()['second'].info.run_id}/model",
        json.dumps(requests),
    ]
    environment = os.environ | {"PYTHONPATH": sysconfig.get_path("purelib")}
    ended = subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, check=True)
    assert [json.loads(line)["predictions"] for line in ended.stdout.splitlines()] == [expected] * len(requests)


def test_the_ui_refuses_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(WeaktagError, match="Choose another"):
        serve(taken.getsockname()[1], browser=False)


def test_two_processes_that_create_the_experiment_together_both_get_it(monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "made by two")
    slower, ids = Destination(), []
    create = slower.client.create_experiment

    def overtaken(*given):
        ids.append(Destination().experiment_id)
        return create(*given)

    monkeypatch.setattr(slower.client, "create_experiment", overtaken)
    assert [slower.experiment_id] == ids
