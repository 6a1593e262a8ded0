"""The one place that starts or joins Ray. A Ray started here listens on loopback and contacts nothing else."""

import logging
import os
import secrets
import signal
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weaktag.errors import WeaktagError
from weaktag.home import home

if TYPE_CHECKING:
    from ray.tune import PlacementGroupFactory

RAY_COMMAND = (sys.executable, "-m", "ray.scripts.scripts")
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
log = logging.getLogger(__name__)


@contextmanager
def ray_session() -> Iterator[None]:
    """Be connected to Ray: as this process already is, to `RAY_ADDRESS`, or to an embedded Ray that ends with it."""
    import ray

    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        # Whatever its settings, Ray prints each death of a worker on standard output. The runner says what matters.
        _set(stack, ray._private.worker, "print_to_stdstream", lambda news, **_: log.debug("Ray: %s", news["lines"]))
        if address := os.environ.get("RAY_ADDRESS"):
            _join(stack, address)
        else:
            _start(stack)
        yield


def trial_resources() -> "PlacementGroupFactory":
    """What a Tune trial that only asks a runner for fits should reserve. Always limit how many run at once.

    It takes no core, or trials would hold the cores that their own fits wait for. It stays on the driver's node,
    which has the data, the run folders, the claims on fits and the tracking journal, and is not a spot machine.
    """
    import ray
    from ray.tune import PlacementGroupFactory

    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    return PlacementGroupFactory([{"memory": 1000}], bundle_label_selector=[here])


@contextmanager
def private_environment() -> Iterator[dict[str, str]]:
    """The variables with which to start a Ray node on this machine, valid while the context lasts."""
    user = Path.home()
    with tempfile.TemporaryDirectory(prefix="weaktag-") as folder:
        # A head asks the clouds' metadata addresses where it is, unless it finds this file in its home. The links
        # keep everything else that workers may look for there, such as credentials for the store.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}\n")
        for entry in user.glob("*"):
            with suppress(FileExistsError):
                Path(folder, entry.name).symlink_to(entry)
        # Ray's sockets lie 72 bytes deep in its folder, and the path of a socket ends at 107.
        scratch = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR", "")
        yield {
            **({"RAY_TMPDIR": "/tmp"} if len(os.fsencode(scratch)) > 30 else {}),
            "HOME": folder,
            "WEAKTAG_HOME": str(home()),
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(user / ".cache"),
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this is what binds Ray to loopback.
            "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
            "RAY_worker_niceness": "0",
            # Ray otherwise ends idle workers whenever the cores are busy, and their loaded encoders with them.
            "RAY_num_workers_soft_limit": str(min(os.cpu_count() or 1, 8)),
        }


def serve_head(port: int = 6379, dashboard_port: int = 8265) -> None:
    """`weaktag head`: run a one-node cluster for `ray job submit` until Ctrl-C. Jobs run in the current folder."""
    subprocess.run([*RAY_COMMAND, "get-auth-token", "--generate"], check=True, capture_output=True)
    options = ["--head", "--block", f"--port={port}", f"--dashboard-port={dashboard_port}", "--include-dashboard=true"]
    # An embedded Ray on this machine would hold the job agent's usual port, and the head would then take no jobs.
    with socket.create_server(("127.0.0.1", 0)) as unused:
        options.append(f"--dashboard-agent-listen-port={unused.getsockname()[1]}")
    # A job's `python` must be this one, even if its environment was never activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    with private_environment() as variables, tempfile.TemporaryFile("w+") as errors:
        head = subprocess.Popen(
            [*RAY_COMMAND, "start", *options],
            env={**os.environ, **variables, "PATH": path, "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,
        )
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            for line in head.stdout or ():
                if "Ray runtime started" in line:
                    log.info(
                        "Ray is ready at http://127.0.0.1:%d. In another terminal: ray job submit -- python "
                        "experiments/sweep.py. Ctrl-C ends it.",
                        dashboard_port,
                    )
            errors.seek(0)
            cause = (errors.read().strip().splitlines() or ["it gave no reason"])[-1]
            raise WeaktagError(f"The Ray head stopped: {cause} Are ports {port} and {dashboard_port} free?")
        except KeyboardInterrupt:
            pass
        finally:
            signal.signal(signal.SIGTERM, previous)
            head.terminate()
            head.communicate()


def _join(stack: ExitStack, given: str) -> None:
    import ray
    from ray._private import ray_constants, utils

    if "://" in given:
        raise WeaktagError(
            f"RAY_ADDRESS is {given}, but weaktag must run on a node of the cluster. "
            "Send the command there with `ray job submit -- ...`, or unset RAY_ADDRESS to train on this machine."
        )
    host, _, port = ((utils.read_ray_address() or "") if given == "auto" else given).rpartition(":")
    if given != "auto":
        try:  # Ray itself would try for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, ValueError, OverflowError) as error:
            raise WeaktagError(
                f"No Ray cluster answers at RAY_ADDRESS={given} ({error}). "
                "Give the HOST:PORT of a running head, or unset RAY_ADDRESS to train on this machine."
            ) from error
    if host in ("127.0.0.1", "localhost"):
        _set(stack, ray_constants, "ENABLE_RAY_CLUSTER", False)
    stack.callback(ray.shutdown)
    try:
        ray.init(given, **_QUIET)
    except (ConnectionError, ray.exceptions.AuthenticationError) as error:
        raise WeaktagError(f"Cannot join the Ray cluster at RAY_ADDRESS={given}: {error}") from error


def _start(stack: ExitStack) -> None:
    import ray
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    # Ray reads the loopback switch when it is imported, and a token once: either may have happened already.
    _set(stack, ray_constants, "ENABLE_RAY_CLUSTER", False)
    forget_token = AuthenticationTokenLoader.instance().reset_cache
    forget_token()
    stack.callback(forget_token)
    stack.enter_context(_environment({"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
    variables = stack.enter_context(private_environment())
    stack.callback(ray.shutdown)
    try:
        with _environment(variables):
            ray.init("local", include_dashboard=False, **_QUIET)
    except Exception as error:  # Ray raises plain Exception when a part of it is slow to start.
        raise WeaktagError(
            f"The embedded Ray did not start: {str(error).strip()[:300]} It gives up on a very busy machine, "
            "so try again, or train with --runner local."
        ) from error


def _set(stack: ExitStack, module: Any, name: str, value: Any) -> None:
    stack.callback(setattr, module, name, getattr(module, name))
    setattr(module, name, value)


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
