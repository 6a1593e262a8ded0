import json
import os
import signal
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from weaktag.platform.tracking.tracker import log_folder

SEARCH = "ajax-api/2.0/mlflow/experiments/search?max_results=9"


@pytest.fixture
def ui(free_port, stored):
    """`weaktag ui` in its own process, after a sweep that MLflow missed. Gives the process and the comparison."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "mlflow", None)
        log_folder(Path("sweep"))
    # In place of a browser, a program that shows its command line and the page that it was given.
    Path("browser.py").write_text(
        "import sys\nprint(sys.argv[1], open(sys.argv[1].removeprefix('file://')).read(), flush=True)"
    )
    command = [sys.executable, "-m", "weaktag", "ui", "--port", str(free_port())]
    variables = os.environ | {"BROWSER": f"{sys.executable} browser.py %s"}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server, next(line for line in server.stderr if "The latest 2, compared" in line).split()[-1]
        finally:
            server.send_signal(signal.SIGTERM)
        assert (server.wait(), server.stderr.read()) == (0, "")


def test_the_pages_show_what_was_missed_and_only_to_who_has_the_token(
    ui, browser, command, logged, stored, monkeypatch, subtests
):
    server, address = ui
    place = urlsplit(address)

    def get(path, **headers):
        connection = HTTPConnection(place.hostname, place.port, timeout=30)
        connection.request("GET", path, headers=headers)
        with connection.getresponse() as response:
            return response.status, response.read()

    status, content = get(place.path + SEARCH)
    assert status == 200 and json.loads(content)["experiments"]
    refused = {
        "the page without a token": (403, "/", {}),
        "the API without a token": (403, f"/{SEARCH}", {}),
        "the health check without a token": (403, "/health", {}),
        "a wrong token": (403, f"/{'x' * 24}/{SEARCH}", {}),
        "another host": (403, place.path + SEARCH, {"Host": f"localhost.example:{place.port}"}),
        "another origin": (403, place.path + SEARCH, {"Origin": "http://127.0.0.1:1"}),
        "the assistant": (404, f"{place.path}ajax-api/3.0/mlflow/assistant/config", {}),
    }
    for case, (status, path, headers) in refused.items():
        with subtests.test(case):
            assert get(path, **headers)[0] == status

    given, redirect = server.stdout.readline().split(" ", 1)
    assert place.path not in given and place.path in redirect
    process = psutil.Process(server.pid)
    sockets = [each for one in (process, *process.children(recursive=True)) for each in one.net_connections()]
    assert {each.laddr for each in sockets if each.status == "LISTEN"} == {("127.0.0.1", place.port)}

    page = browser.new_page()
    page.goto(address)
    page.get_by_text("#2 simple learning_rate=").first.wait_for()
    page.close()

    # To another command, these pages are a server.
    root = address.partition("#")[0]
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", root.replace("://", "://me:hunter2@"))
        log_folder(stored / "tuned")
        said = command("ui", "--no-browser").err
    mlflow = logged()
    assert "model" in mlflow.files(mlflow.runs()["simple on text.txt"])
    assert f"All runs: {root}#/experiments/{mlflow.id}/runs" in said and "hunter2" not in said

    page = browser.new_page()
    page.goto(f"{root}#{said.partition('All runs: ')[2].split()[0].partition('#')[2]}")
    for column in ("dev/f1", "text.txt ("):
        page.get_by_text(column).first.wait_for()
    page.close()


def test_a_port_that_is_taken_and_a_server_that_is_down_are_refused(refusal, reserved_port, monkeypatch):
    port = reserved_port.getsockname()[1]
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        assert "Connection refused" in refusal("ui", "--no-browser")
    reserved_port.listen()
    assert "Choose another with --port" in refusal("ui", "--no-browser", "--port", port)
