import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from weaktag.example import FOLDER

REVIEW = ["review", FOLDER / "abstracts.txt", "--dictionary", FOLDER / "terms.tsv", "-o", "work"]


def ask(address, body=None):
    request = Request(address, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
        return json.load(response)


def test_an_answer_outlives_a_kill_and_a_second_command_is_kept_out(refusal, command, tmp_path, monkeypatch):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "no models")}
    with subprocess.Popen([sys.executable, "-m", "weaktag", *REVIEW], stdout=subprocess.PIPE, env=offline) as first:
        try:
            address = first.stdout.readline().decode().strip()
            ask(f"{address}api/answers", {"kind": "term", "text": "maize", "type": "O"})
            assert "Another weaktag review" in refusal(*REVIEW)
        finally:
            first.kill()
        first.communicate(timeout=60)  # The output stays open for as long as a training process outlives the server.

    monkeypatch.setattr("weaktag.review.server.Server.run", lambda *_: signal.raise_signal(signal.SIGINT))
    monkeypatch.setattr("weaktag.review.session.Session.retrain", lambda session, report: None)
    Path("work/dictionary.tsv").unlink(missing_ok=True)
    ended = command(*REVIEW)
    assert (ended.code, ended.out.startswith("http://127.0.0.1:")) == (0, True)
    assert "maize\tO\tkeep" in Path("work/dictionary.tsv").read_text()


def test_mistakes_end_the_command(refusal, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another with --port" in refusal(*REVIEW, "--port", taken.getsockname()[1])
    assert "--guidelines" in refusal(*REVIEW[:2], "-o", "work")
    assert not Path("work").exists()
    ended = command(*REVIEW, "--encoder", "bilstm")  # The page does not wait for the check of the settings.
    assert (ended.code, "cannot be bilstm" in ended.err) == (1, True)
    Path("work/dictionary.tsv").write_text("maize\tCROP\n")
    assert "would replace what is being read" in refusal(*REVIEW, "--dictionary", "work/dictionary.tsv")
