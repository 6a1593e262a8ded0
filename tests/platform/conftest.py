import os
import signal
import socket
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from pyarrow import fs

from weaktag.errors import WeaktagError
from weaktag.models.training.fit import Fit, Progress, Stage
from weaktag.platform.ray.session import ray_session
from weaktag.platform.runners import Observer
from weaktag.platform.store import Store


@pytest.fixture(scope="session")
def ray_cluster():
    """This process stays connected to one embedded Ray. A child process joins it with RAY_ADDRESS set to the value."""
    import ray

    os.environ["OMP_WAIT_POLICY"] = "passive"  # For the workers: threads that spin starve beside other tests.
    with ray_session():
        yield ray.get_runtime_context().gcs_address


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture(scope="session")
def s3_port():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield server.get_host_and_port()[1]
    server.stop()


@pytest.fixture
def s3_uri(s3_port):
    """Gives the URI of a name in a new bucket, with the password `hunter2` in it."""
    bucket, query = uuid.uuid4().hex, f"endpoint_override=127.0.0.1:{s3_port}&scheme=http&region=us-east-1"

    def uri(name, bucket=bucket):
        return f"s3://user:hunter2@{bucket}/{name}?{query}"

    fs.FileSystem.from_uri(f"{uri('')}&allow_bucket_creation=true")[0].create_dir(bucket)
    return uri


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def eventually():
    def wait(condition, seconds=240):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never held"
            time.sleep(0.2)
        return value

    return wait


@dataclass(frozen=True)
class Scripted:
    """Cross-entropy that notes each start of its training, and then misbehaves as `fault` says."""

    tags: object
    diary: str
    fault: str

    def loss(self, scores):
        diary = Path(self.diary)
        if scores.step == 0:
            with diary.open("a") as file:
                file.write(f"{os.getpid()}\n")
            if self.fault == "refuse":
                raise WeaktagError("These labels contradict each other.")
            if self.fault == "bug":
                raise ZeroDivisionError("a bug in the loss")
        starts = len(diary.read_text().split())
        first = starts == 1
        if scores.step == 4 and starts <= {"die": 99, "die twice": 2}.get(self.fault, 0):
            os.kill(os.getpid(), signal.SIGKILL)
        while scores.step == 4 and self.fault == "hang once" and first and not diary.with_suffix(".go").exists():
            time.sleep(0.05)
        return -scores.mean(scores.log_probabilities().gather(1, self.tags[:, None])[:, 0])


class Fits:
    """Makes small real fits of two stages of three steps, and knows which processes have started to train each."""

    def __init__(self, architecture, corpus, folder):
        self.architecture, self.corpus, self.folder = architecture, corpus, folder

    def __call__(self, role="final", seed=0, fault="", **fields):
        import torch

        tags = torch.zeros(self.corpus.sentences.word_count, dtype=torch.long)
        for span in self.corpus.entities:
            tags[span.start : span.end] = 1 + self.corpus.types.index(span.label)
        objective = Scripted(tags, str(self.folder / f"{role}-{seed}-{fault}.diary"), fault)
        defaults = {
            "architecture": self.architecture,
            "device": "cpu",
            "precision": "float32",
            "text": self.corpus.sentences,
            "stages": (Stage("first", objective, 3), Stage("second", objective, 3)),
            "batch_size": 4,
            "learning_rate": 1e-3,
            "predict": np.arange(3),
            "evaluate_on": self.corpus.sentences,
            "keep_weights": True,
        }
        return Fit(role=role, seed=seed, **defaults | fields)

    def processes(self, fit):
        diary = Path(fit.stages[0].objective.diary)
        return [int(pid) for pid in diary.read_text().split()] if diary.exists() else []

    def let_go(self, fit):
        Path(fit.stages[0].objective.diary).with_suffix(".go").touch()


@pytest.fixture
def make_fit(tiny_encoder, toy, tmp_path):
    from weaktag.models.architecture import Architecture
    from weaktag.models.networks.pretrained import locate

    found = locate(tiny_encoder)
    architecture = Architecture(
        encoder=found.encoder,
        revision=found.revision,
        width=found.width,
        depth=found.depth,
        layers=0,
        decoder="softmax",
        types=toy.train.types,
    )
    return Fits(architecture, toy.train, tmp_path)


class Listening(Observer):
    def __init__(self):
        self.heard = []
        self.activities = set()

    def planned(self, fits, missing_keys):
        self.missing = set(missing_keys)

    def event(self, fit, event):
        if isinstance(event, Progress):
            self.activities.add(event.activity)
        else:
            self.heard.append((fit.key, event.stage, event.evaluated.emissions))

    def finished(self, fit, result, reused):
        self.heard.append((fit.key, "reused" if reused else "trained", None))

    def about(self, fit):
        return [what for key, what, _ in self.heard if key == fit.key]


@pytest.fixture
def observer():
    return Listening()
