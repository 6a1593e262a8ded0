import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import ray

from weaktag.errors import WeaktagError
from weaktag.platform.ray.session import private_environment, ray_session

SESSION = """
import ray  # Before weaktag has set anything.
from weaktag.platform.ray.session import ray_session
with ray_session():
    address = ray.get(ray.remote(ray.util.get_node_ip_address).remote())
print(address)
"""


def test_embedded_ray_contacts_only_loopback_and_leaves_the_users_home_alone(tmp_path):
    # In a network of its own, so that nothing gets out even if this fails.
    alone = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    traced = [*alone, "strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind", "-o", str(tmp_path / "calls")]
    if not shutil.which("unshare") or subprocess.run([*traced, "true"], capture_output=True).returncode:
        pytest.skip("this system cannot trace a process in a network namespace")
    (tmp_path / "user").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    done = subprocess.run(
        [*traced, sys.executable, "-c", SESSION],
        env={**environment, "HOME": str(tmp_path / "user")},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (done.stdout, done.stderr) == ("127.0.0.1\n", "")
    calls = re.findall(
        r'(connect|bind)\(.*?(?:inet_addr\(|inet_pton\(AF_INET6, )"(.*?)"', (tmp_path / "calls").read_text()
    )
    assert {address for call, address in calls if call == "connect"} <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert len(calls) > 10
    assert list((tmp_path / "user").iterdir()) == []


def test_a_nodes_home_shows_the_users_files_and_removing_it_keeps_them(tmp_path, monkeypatch):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws" / "config").write_text("mine")
    monkeypatch.setenv("HOME", str(tmp_path))
    with private_environment() as variables:
        assert Path(variables["HOME"], ".aws", "config").read_text() == "mine"
    assert not Path(variables["HOME"]).exists()
    assert (tmp_path / ".aws" / "config").read_text() == "mine"


@pytest.mark.parametrize(
    ("address", "message"),
    [("127.0.0.1:{}", "No Ray cluster answers"), ("http://127.0.0.1:{}", "Send the command there with `ray job")],
)
def test_a_ray_address_that_cannot_be_joined_is_explained_at_once(address, message, free_port, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", address.format(free_port()))
    monkeypatch.setattr(ray, "is_initialized", lambda: False)  # Other tests may have started one.
    with pytest.raises(WeaktagError, match=message), ray_session():
        pass


KILLED = """
import os, psutil
from weaktag.platform.ray.session import ray_session
with ray_session():
    os.write(1, " ".join(str(child.pid) for child in psutil.Process().children(recursive=True)).encode() + b"\\n")
    input()
"""


def test_an_embedded_ray_points_to_the_cluster_and_ends_with_a_killed_driver(eventually, tmp_path):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    (tmp_path / "ray_bootstrap_config.yaml").write_text("cluster_name: weaktag")  # As on the head of a cluster.
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", KILLED], env={**os.environ, "HOME": str(tmp_path)}, **pipes) as driver:
        assert b"To use the cluster, send the command to it with `ray job submit" in driver.stderr.readline()
        parts = [psutil.Process(int(pid)) for pid in driver.stdout.readline().split()]
        titles = " ".join(" ".join(part.cmdline()) for part in parts)
        driver.kill()
    assert "Agent" in titles
    eventually(lambda: not any(map(alive, parts)), seconds=30)  # By themselves, the agents stay for a minute.


def test_mlflows_telemetry_is_off_when_ray_tune_imports_it(monkeypatch):
    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setattr(ray, "is_initialized", lambda: True)
    with ray_session():
        assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"
    assert "MLFLOW_DISABLE_TELEMETRY" not in os.environ
