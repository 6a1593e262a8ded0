"""Time a real `weaktag review`: its first question, its answers during a round, its rounds and memory. Linux only.

review_rounds.py bc5cdr --dictionary bc5cdr      any input and options of the command, but -o
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import psutil

from weaktag.cli.tables import print_table
from weaktag.review.background import ANSWERS_IN_A_ROUND

ROUNDS, SENTENCES_BEFORE = 5, 90
"""The timed rounds come after this many answered sentences, as late in a review."""
_PAUSE_SECONDS = 0.25


class Client:
    """Accepts every guess, since what is answered has no bearing on the time."""

    def __init__(self, address: str) -> None:
        self._address = urlsplit(address)

    def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        connection = HTTPConnection(self._address.netloc, timeout=120)
        content = None if body is None else json.dumps(body).encode()
        url, headers = f"{self._address.path}api/{path}", {"Content-Type": "application/json"}
        connection.request("POST" if content else "GET", url, content, headers)
        answer = json.load(connection.getresponse())
        connection.close()
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer

    def accept(self) -> dict[str, Any]:
        question = self.ask("next")["question"]
        words, gaps = question.get("words", []), question.get("gaps", [])
        ends = list(accumulate(len(gap + word) for gap, word in zip(gaps, words, strict=False)))
        spans = [
            (ends[start] - len(words[start]), ends[end - 1], label) for start, end, label in question.get("spans", ())
        ]
        reply = {"kind": question["kind"], "text": question["text"], "type": question.get("type"), "spans": spans}
        return question | self.ask("answers", reply)

    def wait(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Until the model has learnt every answer."""
        while (state := self.ask("state"))["unlearnt"] or not state["rounds"]:
            if state["work"]["errors"]:
                raise RuntimeError(state["work"]["errors"])
            meanwhile()
            time.sleep(_PAUSE_SECONDS)


def processes(server: int) -> list[psutil.Process]:
    """The server and its training process."""
    return [psutil.Process(server), *psutil.Process(server).children()]


def cpu_seconds(server: int) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes(server))


def peak_bytes(process: psutil.Process) -> int:
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


def measure(client: Client, process: int) -> None:
    client.ask("next")
    first = time.time() - psutil.Process(process).create_time()
    print(f"The first question came after {first:.1f} s, and {cpu_seconds(process):.1f} CPU s.", flush=True)
    waits: list[float] = []

    def change_a_scoring_answer() -> None:
        """It is saved like any other answer, and starts no further round."""
        reply = {
            "kind": "scoring",
            "text": scoring["text"],
            "replaces": scoring["line"],
            "skipped": len(waits) % 2 == 0,
        }
        began = time.perf_counter()
        scoring["line"] = client.ask("answers", reply)["line"]
        waits.append(1000 * (time.perf_counter() - began))

    client.wait()
    while client.ask("state")["answers"]["sentence"] < SENTENCES_BEFORE:
        if (question := client.accept())["kind"] == "scoring":
            scoring = question
    client.wait()
    seconds, cpu = [], []
    for _ in range(ROUNDS):
        while client.ask("state")["unlearnt"] < ANSWERS_IN_A_ROUND:
            client.accept()
        began, used = time.perf_counter(), cpu_seconds(process)
        client.wait(change_a_scoring_answer)
        seconds.append(time.perf_counter() - began)
        cpu.append(cpu_seconds(process) - used)
    rows = {"An answer during a round, ms": waits, "A round, s": seconds, "A round, CPU s": cpu}
    table = [[name, str(len(it)), *(f"{x:.1f}" for x in np.percentile(it, [50, 95, 100]))] for name, it in rows.items()]
    print_table([["", "count", "median", "95%", "most"], *table])
    peak = sum(map(peak_bytes, processes(process)))
    print(f"Peak memory {peak / 1e9:.2f} GB. Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")


def main(options: list[str]) -> None:
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "weaktag", "review", *options, "-o", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                if not (address := server.stdout.readline().strip()):
                    sys.exit(server.wait())
                measure(Client(address), server.pid)
            finally:
                server.terminate()


if __name__ == "__main__":
    main(sys.argv[1:])
