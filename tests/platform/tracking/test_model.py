import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from urllib.parse import urlsplit

import weaktag
from weaktag.platform import MLFLOW_SETTINGS
from weaktag.platform.tracking.tracker import log_folder, tracking_uri

ANSWER = """
import json, sys
from importlib.util import find_spec
from mlflow.pyfunc import load_model, scoring_server
assert find_spec("weaktag") is None
model = load_model(sys.argv[1])
for request in json.loads(sys.argv[2]):
    print(scoring_server.invocations(json.dumps(request), "application/json", model, None).response)
"""


def folder_of(run):
    return Path(urlsplit(run.info.artifact_uri).path)


def test_nothing_of_the_working_folder_is_uploaded_or_added_to_it(logged, stored, monkeypatch):
    for name in ("uv.lock", "pyproject.toml", ".python-version", ".env", "requirements.txt"):
        Path(name).write_text("# https://me:hunter2@index.example\n")
    monkeypatch.setenv("MLFLOW_UV_AUTO_DETECT", "true")
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
    before = set(stored.iterdir())
    log_folder(Path("tuned"))
    [run] = logged().runs().values()
    uploaded = [path for path in folder_of(run).rglob("*") if path.is_file()]
    assert folder_of(run) / "model/artifacts/tagger/encoder/model.safetensors" in uploaded
    assert [path.name for path in uploaded if b"hunter2" in path.read_bytes()] == []
    assert str(Path(weaktag.__file__).parent) not in (folder_of(run) / "model/MLmodel").read_text()
    assert [path.name for path in uploaded if path.suffix in (".pkl", ".pt", ".bin")] == []
    assert set(stored.iterdir()) == before


def test_logged_models_share_a_frozen_encoder_and_tag_raw_text(logged, stored, monkeypatch):
    texts, tagger = Path("new.txt").read_text(encoding="utf-8").splitlines(), weaktag.load("run")
    expected, sure = tagger.tag(texts), tagger.tag(texts, 0.5)
    assert sure != expected
    log_folder(Path("run"))
    Path("run/result.json").write_text(Path("run/result.json").read_text().replace("text.txt", "other.txt"))
    log_folder(Path("run"))
    first, second = logged().runs().values()
    assert list(folder_of(second).rglob("model.safetensors")) == []
    shutil.rmtree(folder_of(first))
    shutil.rmtree("run")

    import mlflow.pyfunc
    import pandas as pd

    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    monkeypatch.setattr(sys, "path", sys.path.copy())  # MLflow puts the model's copy of weaktag on it.
    model = mlflow.pyfunc.load_model(f"runs:/{second.info.run_id}/model")
    assert model.predict(texts) == model.predict(pd.DataFrame({"id": 1, "text": texts})) == expected
    assert model.predict(texts[0]) == tagger.tag(texts[:1])
    assert model.predict(texts, {"threshold": 0.5}) == sure


def test_a_logged_model_is_served_where_weaktag_is_not_installed(logged):
    texts = Path("new.txt").read_text(encoding="utf-8").splitlines()
    expected = weaktag.load("lstm").tag(texts)
    log_folder(Path("lstm"))
    [run] = logged().runs().values()
    requests = [
        {"inputs": texts},
        {"instances": [{"text": text} for text in texts]},
        {"dataframe_records": [{"id": 1, "text": text} for text in texts]},
        {"dataframe_split": {"columns": ["text"], "data": [[text] for text in texts]}},
    ]
    # -S leaves out the installed weaktag, so only the model's own copy can answer.
    command = [sys.executable, "-S", "-c", ANSWER, folder_of(run) / "model", json.dumps(requests)]
    variables = os.environ | MLFLOW_SETTINGS | {"PYTHONPATH": sysconfig.get_path("purelib")}
    ended = subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True)
    assert [json.loads(line)["predictions"] for line in ended.stdout.splitlines()] == [expected] * len(requests)
