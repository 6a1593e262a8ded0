import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from weaktag.platform.ray.session import private_environment

SESSION = """
import ray  # Before weaktag has set anything.
from weaktag.errors import WeaktagError
from weaktag.platform.ray.session import ray_session
try:
    with ray_session():
        address = ray.get(ray.remote(ray.util.get_node_ip_address).remote())
    print(address)
except WeaktagError as error:
    print(error)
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
def test_a_ray_address_that_cannot_be_joined_is_explained_at_once(address, message, free_port):
    environment = {**os.environ, "RAY_ADDRESS": address.format(free_port())}
    done = subprocess.run([sys.executable, "-c", SESSION], env=environment, capture_output=True, text=True, timeout=120)
    assert message in done.stdout


KILLED = """
import os, psutil
from weaktag.platform.ray.session import ray_session
with ray_session():
    os.write(1, " ".join(str(child.pid) for child in psutil.Process().children(recursive=True)).encode() + b"\\n")
    input()
"""


def test_no_part_of_an_embedded_ray_outlives_a_killed_driver(eventually):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    with subprocess.Popen([sys.executable, "-c", KILLED], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        parts = [psutil.Process(int(pid)) for pid in driver.stdout.readline().split()]
        titles = " ".join(" ".join(part.cmdline()) for part in parts)
        driver.kill()
    assert "Agent" in titles
    eventually(lambda: not any(map(alive, parts)), seconds=30)  # By themselves, the agents stay for a minute.
