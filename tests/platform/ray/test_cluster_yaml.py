import re
import subprocess
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from weaktag.platform.ray.session import Capacity, Machine, largest_size

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def config():
    """With Ray's own defaults filled in, as `ray up` would use it."""
    return prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))


def commands(config):
    return [command for key, listed in config.items() if key.endswith("commands") for command in listed]


def test_it_passes_rays_schema_and_its_commands_are_valid_shell(config):
    validate_config(config)
    for command in commands(config):
        subprocess.run(["bash", "-n", "-c", command], check=True)


def test_its_nodes_are_valid_requests_to_ec2(config):
    from botocore.session import get_session
    from botocore.validate import validate_parameters

    request = get_session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for kind in config["available_node_types"].values():
        validate_parameters({**kind["node_config"], "MinCount": 1, "MaxCount": 1}, request)
        assert kind["node_config"]["InstanceType"] in request.members["InstanceType"].enum


def test_spot_gpu_workers_scale_from_zero_and_weaktag_counts_on_them(config):
    workers = config["available_node_types"]["gpu"]
    assert (workers["min_workers"], workers["node_config"]["InstanceMarketOptions"]) == (0, {"MarketType": "spot"})
    asleep = Capacity((Machine(0),), Machine(0), largest_size(config))
    assert asleep.most_gpus == 1
    assert (asleep.slots(1, 0.25), asleep.train_workers(100, 1, 0.25)) == (16, (1, 100))


def test_only_ssh_is_exposed(config):
    assert config["auth_mode"] == "token"
    assert "security_group" not in config["provider"]
    assert re.findall(r"host[ =](\S+)", " ".join(commands(config))) == ["127.0.0.1"] * 2


def test_mlflow_is_served_under_a_secret_path_and_without_its_assistant(config):
    [server] = [command for command in commands(config) if "mlflow server" in command]
    [head] = [command for command in commands(config) if "ray start --head" in command]
    assert "--gunicorn-opts" in server
    assert "MLFLOW_STATIC_PREFIX=/$(cat ~/mlflow.token)" in server
    assert "MLFLOW_TRACKING_URI=http://127.0.0.1:5000/$(cat ~/mlflow.token)" in head


def test_every_node_installs_the_project_at_pinned_versions(config):
    for role in ("head", "worker"):
        [install] = [command for command in config[f"{role}_setup_commands"] if "pip install" in command]
        assert install.endswith("-c requirements-dev.txt -e . boto3")
    pinned = re.findall(r"^([\w-]+)==", (ROOT / "requirements-dev.txt").read_text(), re.MULTILINE)
    assert {"ray", "torch", "mlflow", "transformers"} <= set(pinned)
