"""The latency of `mlflow models serve` on loopback: `python experiments/speed/endpoint.py runs:/RUN_ID/model`.

The server runs in a new environment that has this one's libraries, but not weaktag.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sysconfig
import tempfile
import time
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from weaktag.datasets.benchmarks import load
from weaktag.platform import MLFLOW_SETTINGS
from weaktag.platform.tracking.tracker import tracking_uri

_REQUESTS = {1: 50, 32: 5}
"""How many are sent with each number of sentences."""
_open = build_opener(ProxyHandler({})).open


def environment_in(folder: Path) -> dict[str, str]:
    """Python reads no .pth file in a folder that a .pth file adds, so an editable weaktag stays out."""
    venv.create(folder, symlinks=True)
    Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}), "lent.pth").write_text(
        sysconfig.get_path("purelib")
    )
    (script := folder / "bin" / "uvicorn").write_text('#!/bin/sh\nexec python -m uvicorn "$@"\n')
    script.chmod(0o755)
    own = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}", "PYTHONPATH": "", "OMP_NUM_THREADS": "1"}
    environment = {**os.environ, **MLFLOW_SETTINGS, **own, "MLFLOW_TRACKING_URI": tracking_uri()}
    if not subprocess.run(
        ["python", "-c", "import weaktag"], env=environment, cwd=folder, capture_output=True
    ).returncode:
        raise SystemExit("weaktag is among the libraries. Install it with pip install -e, as make install does.")
    return environment


@contextmanager
def serving(model: str, folder: Path) -> Iterator[tuple[str, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["python", "-m", "mlflow", "models", "serve", "-m", model, "--env-manager", "local", "--port", str(port)]
    with subprocess.Popen(
        command, env=environment_in(folder), cwd=folder, stdout=subprocess.DEVNULL, start_new_session=True
    ) as server:
        try:
            while not answers(f"http://127.0.0.1:{port}/ping"):
                if server.poll() is not None:
                    raise SystemExit("The server has ended.")
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/invocations", psutil.Process(server.pid)
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGTERM)


def answers(url: str) -> bool:
    try:
        return _open(url).status == 200
    except OSError:
        return False


def cpu_seconds(server: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in (server, *server.children(recursive=True)))


def seconds_to_tag(url: str, texts: list[str]) -> float:
    request = Request(url, json.dumps({"inputs": texts}).encode(), {"Content-Type": "application/json"})
    began = time.perf_counter()
    records = json.load(_open(request))["predictions"]
    assert [record["text"] for record in records] == texts
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="such as runs:/RUN_ID/model")
    texts = (record.text for record in load("wikigold:text").records())
    with tempfile.TemporaryDirectory() as folder, serving(parser.parse_args().model, Path(folder)) as (url, server):
        print(f"Started in {cpu_seconds(server):.0f} CPU seconds.")
        seconds_to_tag(url, [next(texts)])
        for size, count in _REQUESTS.items():
            before = cpu_seconds(server)
            times = [seconds_to_tag(url, list(islice(texts, size))) for _ in range(count)]
            cpu = (cpu_seconds(server) - before) / count
            print(f"{size} in a request: a mean of {1000 * cpu:.0f} CPU ms, a median of {1000 * median(times):.0f} ms")


if __name__ == "__main__":
    main()
