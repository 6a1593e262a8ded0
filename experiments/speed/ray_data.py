"""Time `weaktag tag --runner ray` beside two local processes that each tag half of the same text, on a CPU.

    python experiments/speed/ray_data.py [--words N] [--run RUN]

Ray takes every core, so use a machine with two. Each process has one thread. The times are those of whole commands,
with Ray's start. Without --run, a tagger with the default encoder is first trained on the packaged example.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from typing import Any

from weaktag.datasets.files import read_records
from weaktag.example import FOLDER

WEAKTAG = (sys.executable, "-m", "weaktag")
TARGET = 0.8


def write_halves(folder: Path, text: str, words: int) -> int:
    """Repeat the text until it has so many words, and deal its records out to two files."""
    folder.mkdir()
    written = 0
    with (folder / "a.jsonl").open("w") as first, (folder / "b.jsonl").open("w") as second:
        for number, record in enumerate(cycle(read_records(text, labels=False))):
            print(json.dumps({"id": number, "text": record.text}), file=(first, second)[number % 2])
            if (written := written + len(record.words)) >= words:
                break
    return written


def seconds(*commands: list[Any]) -> float:
    """Until the last of the commands, started together, has ended."""
    variables = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "RAY_ADDRESS": ""}
    began = time.perf_counter()
    processes = [subprocess.Popen([*WEAKTAG, *command], env=variables) for command in commands]
    if sum(process.wait() != 0 for process in processes):
        raise SystemExit("A command failed.")
    return time.perf_counter() - began


def spans(folder: Path) -> dict[tuple[Any, ...], float]:
    records = (json.loads(line) for path in folder.glob("*.jsonl") for line in path.read_bytes().splitlines())
    return {(row["id"], s["start"], s["end"], s["label"]): s["score"] for row in records for s in row["spans"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--words", type=int, default=1_000_000)
    parser.add_argument("--run", type=Path)
    parser.add_argument("--text", default=str(FOLDER / "abstracts.txt"), help="a file or a benchmark, to repeat")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run = options.run or folder / "run"
        if not options.run:
            example = [FOLDER / "abstracts.txt", "--dictionary", FOLDER / "terms.tsv"]
            seconds(["train", *example, "--algorithm", "simple", "-o", run])
        words = write_halves(folder / "in", options.text, options.words)
        halves = (["tag", run, path, "-o", folder / "local" / path.name] for path in (folder / "in").iterdir())
        local = seconds(*halves)
        on_ray = seconds(["tag", run, folder / "in", "--runner", "ray", "-o", folder / "ray"])
        one, other = spans(folder / "local"), spans(folder / "ray")
    for name, taken in (("Two local processes", local), ("--runner ray", on_ray)):
        print(f"{name}: {words:,} words in {taken:.1f} s, {words / taken:,.0f} a second")
    gap = max((abs(one[span] - other[span]) for span in one.keys() & other.keys()), default=0)
    print(f"{len(one):,} entities; {len(one.keys() ^ other.keys())} found by one side only; scores within {gap:.4f}")
    print(f"Ray has {local / on_ray:.0%} of the local throughput. The target is {TARGET:.0%}.")


if __name__ == "__main__":
    main()
