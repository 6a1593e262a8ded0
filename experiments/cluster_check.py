"""Check sweeps through `ray job submit` on a real cluster, made of processes on this Linux machine.

    python experiments/cluster_check.py             a head, two workers, S3 and an MLflow server, with faults
    python experiments/cluster_check.py --one-node  `weaktag head`, with and without --working-dir

Each node has its own address and folders. The first form runs in a network namespace with only loopback, since Ray
with several nodes is not confined to it otherwise.
"""

import argparse
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from pyarrow import fs

from weaktag.example import FOLDER
from weaktag.platform import MLFLOW_SETTINGS
from weaktag.platform.ray.session import private_environment
from weaktag.platform.store import Store
from weaktag.platform.tracking.tracker import open_experiment

CHECKOUT = Path(__file__).resolve().parents[1]
SUBMIT, SWEEP = ["ray", "job", "submit"], ["--", "python", "experiments/sweep.py"]
PATIENCE_SECONDS = 3600


class Processes(ExitStack):
    """Starts programs, each in a session of its own with a log, and in the end kills those sessions."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.job: subprocess.Popen | None = None

    def start(
        self, name: str, command: Sequence[str], variables: Mapping[str, str] = {}, cwd: Path = CHECKOUT
    ) -> subprocess.Popen:
        with (self.folder / f"{name}.log").open("a") as log:
            process = subprocess.Popen(
                command, env={**os.environ, **variables}, cwd=cwd, stdout=log, stderr=log, start_new_session=True
            )
        self.callback(stop, process)
        return process

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def until(self, what: str, condition: Callable[[], Any], alive: subprocess.Popen | None = None) -> Any:
        """Wait for the condition, and fail if `alive`, or else the job, ends first."""
        deadline, alive = time.monotonic() + PATIENCE_SECONDS, alive or self.job
        while not (value := condition()):
            if time.monotonic() > deadline or (alive and alive.poll() is not None):
                check(False, what)
            time.sleep(0.5)
        check(True, what)
        return value


def members(leader: subprocess.Popen, title: str = "") -> list[int]:
    """The processes in the session of one that this script started, whose command lines begin with `title`."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getsid(int(entry.name)) == leader.pid and (entry / "cmdline").read_text().startswith(title):
                found.append(int(entry.name))
    return found


def in_a_fit(node: subprocess.Popen) -> list[int]:
    """Its workers that have begun a fit. Ray names one after its task sooner, while it is still importing that."""
    found = []
    for pid in members(node, "ray::train_fit"):
        with suppress(OSError):
            if "libtorch" in Path(f"/proc/{pid}/maps").read_text():
                found.append(pid)
    return found


def kill(pids: Sequence[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def stop(leader: subprocess.Popen) -> None:
    if leader.poll() is None:
        leader.terminate()
        with suppress(subprocess.TimeoutExpired):
            leader.wait(60)
        kill(members(leader))


def check(holds: object, claim: str) -> None:
    print(time.strftime("%H:%M:%S"), "ok    " if holds else "FAILED", claim, flush=True)
    if not holds:
        raise SystemExit(1)


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def make_encoder(folder: Path) -> None:
    """Two layers of a small real encoder."""
    from transformers import AutoModel, AutoTokenizer, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    name = "sentence-transformers/all-MiniLM-L6-v2"
    AutoModel.from_pretrained(name, num_hidden_layers=2).save_pretrained(folder / "encoder")
    AutoTokenizer.from_pretrained(name).save_pretrained(folder / "encoder")


def small_sweep(folder: Path, trials: int, *others: dict[str, Any]) -> list[str]:
    """The arguments for a sweep on the packaged example with that encoder."""
    files = {"input": "abstracts.txt", "dictionary": "terms.tsv", "dev": "dev.jsonl", "test": "test.jsonl"}
    spec = {
        "data": {part: str(FOLDER / name) for part, name in files.items()},
        "algorithms": [{"name": "cupul", "set": {"voters": 2}}, *others],
        "set": {"encoder": str(folder / "encoder")},
        "space": {"tau": {"low": 0.3, "high": 0.9}, "curricula": {"low": 2, "high": 4}},
        "trials": trials,
        "seeds": 1,
    }
    (folder / "small.yaml").write_text(json.dumps(spec))
    return [str(folder / "small.yaml"), "-o", str(folder / "small")]


def check_sweep(output: Path, at_least: int) -> None:
    trials = [json.loads(line) for line in (output / "trials.jsonl").read_text().splitlines()]
    numbers = [trial["trial"] for trial in trials]
    check(len(set(numbers)) == len(numbers) >= at_least, f"{len(numbers)} trials, each counted once")
    check({trial["status"] for trial in trials} <= {"finished", "stopped"}, "no trial failed")
    trained = Counter(fit["key"] for trial in trials for fit in trial["fits"] if not fit["reused"])
    check(set(trained.values()) == {1}, f"{len(trained)} fits, each trained by one trial")

    with open_experiment() as mlflow:
        runs = mlflow.client.search_runs([mlflow.id])
    parent = max((run for run in runs if "mlflow.parentRunId" not in run.data.tags), key=lambda r: r.info.start_time)
    children = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    check(sorted(int(run.data.tags["trial"]) for run in children) == sorted(numbers), "MLflow has each trial once")
    check(all(run.info.status != "RUNNING" for run in runs), "no run is left RUNNING")
    check(mlflow.client.list_artifacts(parent.info.run_id, "model"), "MLflow has the best model")
    tagged = subprocess.run(["weaktag", "tag", output / "best", FOLDER / "new.txt"], capture_output=True, text=True)
    check(any(json.loads(line)["spans"] for line in tagged.stdout.splitlines()), "best/ tags new text")


def one_node(processes: Processes, quick: bool) -> None:
    folder = processes.folder
    processes.job = processes.start(
        "head", ["weaktag", "head", f"--port={free_port()}", f"--dashboard-port={free_port()}"]
    )
    processes.until("the head is ready", lambda: "Ray is ready" in processes.log("head"))
    uploaded = processes.start("uploaded", [*SUBMIT, "--working-dir", ".", *SWEEP, *small_sweep(folder, 2)])
    check(uploaded.wait(PATIENCE_SECONDS) == 0, "a job with --working-dir . succeeds")
    check_sweep(folder / "small", 2)
    if not quick:
        check(processes.start("job", [*SUBMIT, *SWEEP]).wait(PATIENCE_SECONDS) == 0, " ".join([*SUBMIT, *SWEEP]))
        check_sweep(folder / "home" / "sweeps" / "example", 8)


def check_ray_data(processes: Processes, uri: str, run: Path, nodes: Sequence[subprocess.Popen]) -> None:
    """Tag from S3 to S3 with a copy of the run that only the head sees. Kill the driver, and later a worker."""
    folder, (bucket, _), disk = processes.folder, fs.FileSystem.from_uri(uri), fs.LocalFileSystem()
    (folder / "texts").mkdir()
    files = 16
    for number in range(files):
        (folder / "texts" / f"{number:02}.txt").write_text((FOLDER / "abstracts.txt").read_text() * 5)
    fs.copy_files(str(folder / "texts"), "weaktag/texts", disk, bucket)
    tag = ["weaktag", "tag", str(shutil.copytree(run, folder / "head" / "run"))]
    source, output = (uri.replace("/store?", f"/{name}?") for name in ("texts", "tagged"))
    noting_pid = ["sh", "-c", f'echo $$ > {folder}/tag.pid && exec "$@"', "-"]
    command = [*SUBMIT, "--", *noting_pid, *tag, source, "--runner", "ray", "-o", output]

    def shards() -> dict[str, int]:
        found = bucket.get_file_info(fs.FileSelector("weaktag/tagged", allow_not_found=True))
        return {info.base_name: info.mtime_ns for info in found if info.is_file}

    def actors(node: subprocess.Popen) -> list[int]:
        return members(node, "ray::MapWorker")

    processes.job = processes.start("tag", command)
    processes.until("Ray Data has an actor on each worker", lambda: all(map(actors, nodes)))
    processes.until("the first shards are in S3; killing the driver", lambda: len(shards()) >= 2)
    kill([int((folder / "tag.pid").read_text())])
    processes.job.wait(PATIENCE_SECONDS)
    processes.job = None
    processes.until("its actors have ended", lambda: not any(map(actors, nodes)))
    before = shards()
    check(len(before) < files, f"{len(before)} of {files} files were tagged before the kill")

    processes.job = processes.start("tag", command)
    processes.until("the same command goes on", lambda: len(shards()) > len(before))
    kill(processes.until("killing one of its actors", lambda: actors(nodes[0])))
    check(processes.job.wait(PATIENCE_SECONDS) == 0, "the job succeeds")
    check(before.items() <= shards().items(), "no shard was written again")
    records = []
    for name in sorted(shards()):
        with bucket.open_input_stream(f"weaktag/tagged/{name}") as file:
            records += file.read().splitlines()
    local = subprocess.run([*tag, folder / "texts"], capture_output=True, check=True).stdout.splitlines()
    unscored = [[re.sub(rb'"score": [\d.e-]+', b"", line) for line in side] for side in (records, local)]
    check(unscored[0] == unscored[1] and any(b'"score"' in line for line in local), "the records are the local ones")


def several_nodes(processes: Processes) -> None:
    folder, trials = processes.folder, 6
    uri = "s3://check:check@weaktag/store?endpoint_override=127.0.0.1:9000&scheme=http&region=us-east-1"
    os.environ.update(
        WEAKTAG_STORE=uri, MLFLOW_TRACKING_URI="http://127.0.0.1:5000", RAY_API_SERVER_ADDRESS="http://127.0.0.1:8265"
    )
    server = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", "--port=5000", "--workers=1"]
    server += [f"--backend-store-uri=sqlite:///{folder}/mlflow.db", f"--artifacts-destination={folder}/artifacts"]
    tracking = server, {**os.environ, **MLFLOW_SETTINGS, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    mlflow = processes.start("mlflow", *tracking, cwd=folder)
    s3 = processes.start("s3", [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "9000"])
    processes.until("S3 is up", lambda: listening(9000), s3)
    processes.until("MLflow is up", lambda: listening(5000), mlflow)
    fs.FileSystem.from_uri(f"{uri}&allow_bucket_creation=true")[0].create_dir("weaktag")
    store = Store()

    def node(name: str, number: int, *options: str) -> subprocess.Popen:
        (folder / name).mkdir()
        variables = processes.enter_context(private_environment())
        variables |= dict.fromkeys(("WEAKTAG_HOME", "TMPDIR"), str(folder / name))
        own = [f"--node-ip-address=127.0.0.{2 + number}", f"--dashboard-agent-listen-port={52365 + number}"]
        own += [f"--min-worker-port={11000 + 1000 * number}", f"--max-worker-port={11999 + 1000 * number}"]
        command = ["ray", "start", "--block", "--num-gpus=0", "--object-store-memory=200000000", *own, *options]
        if number:
            variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"  # Ray's switch for more than one node.
            # In place of the head's folder and of Ray's, a worker sees empty ones.
            apart = 'mount -t tmpfs own ../head && mount -t tmpfs own ../ray && exec "$@"'
            command = ["unshare", "-m", "sh", "-c", apart, "-", *command]
        started = processes.start(name, command, variables, folder / name)
        processes.until(f"{name} is up", lambda: "runtime started" in processes.log(name), started)
        return started

    def stored() -> dict[str, dict[str, Any]]:
        return {
            entry.key: store.result(entry.key).facts
            for entry in store.entries()
            if entry.role in ("voter", "fold", "final")
        }

    node("head", 0, "--head", "--num-cpus=0", "--dashboard-host=127.0.0.1")
    first, second = (node(f"worker{n}", n, "--address=127.0.0.2:6379", "--num-cpus=1") for n in (1, 2))
    arguments = small_sweep(folder, trials, {"name": "kfold-hard", "set": {"rounds": 1, "steps": 100}})
    job = processes.job = processes.start("job", [*SUBMIT, "--working-dir", ".", *SWEEP, *arguments])
    processes.until("both workers have finished fits", lambda: len({fit["node"] for fit in stored().values()}) == 2)

    stop(mlflow)
    kill(processes.until("MLflow is down; killing a worker in a fit", lambda: in_a_fit(first)))
    processes.until("the lost fit starts again", lambda: "was lost" in processes.log("job"))
    before = stored()
    processes.until("killing the second node in a fit", lambda: in_a_fit(second))
    kill(members(second))
    processes.until("MLflow is back", lambda: listening(5000), processes.start("mlflow", *tracking, cwd=folder))

    check(job.wait(PATIENCE_SECONDS) == 0, "the job succeeds")
    check(processes.log("job").count("was lost") >= 2, "both losses were noticed and retried")
    after = stored()
    check(all(after[key] == facts for key, facts in before.items()), "no finished fit was lost or trained again")
    check({fit["via"] for fit in after.values()} == {"ray-train", "ray-tune", "ray-task"}, "Train and Tune took part")
    check(all((folder / f"worker{n}" / "features").is_dir() for n in (1, 2)), "each worker has its own features")
    check(not list(folder.glob("*/store")), "no node has a store of its own")
    check_sweep(folder / "small", trials)
    third = node("worker3", 3, "--address=127.0.0.2:6379", "--num-cpus=1")
    check_ray_data(processes, uri, folder / "small" / "best", [first, third])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--one-node", action="store_true")
    parser.add_argument("--quick", action="store_true", help="with --one-node: leave out the packaged sweep")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    # Short, because Ray's sockets live under it.
    folder = arguments.inside or Path(tempfile.mkdtemp(prefix="wt-", dir="/tmp"))
    if not arguments.inside:
        print(f"Logs and results are in {folder}.", flush=True)
        make_encoder(folder)
        if not arguments.one_node:
            alone = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
            os.execvp("unshare", [*alone, sys.executable, __file__, "--inside", str(folder)])
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "WEAKTAG_STORE", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)
    os.environ.update(
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        PYTHONUNBUFFERED="1",
        WEAKTAG_HOME=str(folder / "home"),
        RAY_TMPDIR=str(folder),
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        AWS_EC2_METADATA_DISABLED="true",
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Processes(folder) as processes:
        if arguments.one_node:
            one_node(processes, arguments.quick)
        else:
            several_nodes(processes)


if __name__ == "__main__":
    main()
