"""Measure what a sweep on Ray costs besides its training. Ray takes every core, so use a quiet machine with two.

    python experiments/speed/sweep_cost.py example [CHECKOUT]
    python experiments/speed/sweep_cost.py table [SPEC.yaml]

`example` times the packaged sweep from an empty WEAKTAG_HOME, and then the same in another checkout of weaktag.
`table` gives the share of a table's CPU time that its fits took from their first step to their last. It starts with an
empty store, and uses the features in WEAKTAG_HOME. Computing those does not count as training, so run it twice.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

HERE = Path(__file__).resolve().parent


def measure(checkout: Path, arguments: list[Path], own_home: bool) -> float:
    """Run `weaktag sweep`, print its times, and return the seconds that it took."""
    readings: dict[int, list[tuple[float, float]]] = defaultdict(list)  # For each process: the time, and its CPU time.
    with tempfile.TemporaryDirectory() as folder:
        variables = {"PYTHONPATH": str(checkout), "WEAKTAG_STORE": f"{folder}/store"}
        variables |= {"MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db"}
        variables |= {"WEAKTAG_HOME": folder} if own_home else {}
        command = [sys.executable, "-m", "weaktag", "sweep", *map(str, arguments), "-o", "sweep"]
        began, sweep = time.time(), psutil.Popen(command, cwd=folder, env=os.environ | variables, stdout=sys.stderr)
        while sweep.poll() is None:
            for process in (sweep, *sweep.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    readings[process.pid].append((time.time(), sum(process.cpu_times()[:2])))
            time.sleep(0.25)
        seconds = time.time() - began
        if sweep.returncode:
            raise subprocess.CalledProcessError(sweep.returncode, command)
        fits = [json.loads(file.read_text())["facts"] for file in Path(folder).glob("store/fits/*/fit.json")]
    cpu = sum(own[-1][1] for own in readings.values())
    print(f"{checkout}: {seconds:.0f} s, and {cpu:.0f} CPU seconds in {len(readings)} processes")
    if all("pid" in fit for fit in fits):
        ends = [np.interp([fit["started"], fit["ended"]], *np.transpose(readings[fit["pid"]])) for fit in fits]
        training = sum(last - first for first, last in ends)
        print(f"  training, in {len(fits)} fits: {training:.0f} CPU seconds, or {training / cpu:.0%}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["example", "table"])
    parser.add_argument("path", nargs="?", type=lambda path: Path(path).resolve())
    arguments, ours = parser.parse_args(), HERE.parents[1]
    if arguments.what == "table":
        measure(ours, [arguments.path or HERE / "sweep_cost.yaml"], own_home=False)
        return
    seconds = measure(ours, [], own_home=True)
    if arguments.path:
        print(f"Ours takes {seconds / measure(arguments.path, [], own_home=True):.0%} of the other's time.")


if __name__ == "__main__":
    main()
