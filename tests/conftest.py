"""Fixtures that all tests share: a private home, a real encoder cut down to two layers, and a toy corpus."""

import gzip
import importlib
import json
import os
import random
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from weaktag.cli import main
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.files import read_corpus

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
NO_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
NO_NETWORK += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

NAMES = {
    "LOC": ["Oslo", "Paris", "Berlin", "Madrid", "Vienna", "Lisbon", "Dublin", "Rome", "New York", "San Diego"],
    "FOOD": ["bread", "cheese", "rice", "soup", "pasta", "salmon", "butter", "beans", "apple pie", "ice cream"],
}
FRAMES = [
    "The ferry to LOC leaves at noon .",
    "We ate FOOD in LOC last night .",
    "They sell FOOD and FOOD at the market .",
    "It rained in LOC all week .",
    "A plate of FOOD costs more in LOC than in LOC .",
    "Nobody answered the letter .",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "ray_cluster" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("ray"))


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "WEAKTAG_STORE", "OPENAI_BASE_URL", "OPENAI_API_KEY"):
        os.environ.pop(name, None)
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # Here, so that Ray's workers have it too.
    os.environ["WEAKTAG_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    from transformers import AutoModel, AutoTokenizer

    name, folder = "sentence-transformers/all-MiniLM-L6-v2", tmp_path_factory.mktemp("encoder")
    AutoModel.from_pretrained(name, num_hidden_layers=2).save_pretrained(folder)
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    return str(folder)


@dataclass(frozen=True)
class Toy:
    folder: Path
    train: Corpus
    """About 60% of its entities are labelled."""
    dev: Corpus


def write_toy(path, sentences, share, seed):
    draw = random.Random(seed)
    rows = []
    for _ in range(sentences):
        for slot in draw.choice(FRAMES).split():
            words = draw.choice(NAMES[slot]).split() if slot in NAMES else [slot]
            labelled = slot in NAMES and draw.random() < share
            rows += [f"{word}\t{('I-' if i else 'B-') + slot if labelled else 'O'}" for i, word in enumerate(words)]
        rows.append("")
    path.write_text("\n".join(rows))
    return path


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    train = read_corpus(write_toy(folder / "train.conll", 120, 0.6, seed=0), complete=False)
    return Toy(folder, train, read_corpus(write_toy(folder / "dev.conll", 30, 1.0, seed=1), complete=True))


@pytest.fixture
def runner():
    from weaktag.algorithms.conformance import InMemoryRunner

    return InMemoryRunner()


@dataclass(frozen=True)
class Ended:
    code: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `weaktag ...` in this process, in an empty folder. A traceback would fail the test as an exception."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Ended(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def refusal(command):
    """The one message with which a command is refused."""

    def run(*arguments):
        ended = command(*arguments)
        assert (ended.code, ended.out) == (1, "")
        [message] = [line for line in ended.err.splitlines() if line.startswith("Error: ")]
        return message

    return run


@pytest.fixture(scope="session")
def toy_run(toy, tiny_encoder, tmp_path_factory):
    import weaktag

    return weaktag.train(
        toy.folder / "train.conll",
        tmp_path_factory.mktemp("runs") / "toy",
        dev=toy.folder / "dev.conll",
        test=toy.folder / "dev.conll",
        algorithm="cupul",
        encoder=tiny_encoder,
        settings={"voters": 2, "curricula": 3, "steps": 90},
        runner="local",
    )


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Unpacks what a release wrote, beside its inputs, and works in that folder. See tests/released/README.md."""

    def unpack(release):
        folder = tmp_path / release
        for part in ("inputs", release):
            shutil.copytree(Path(__file__).with_name("released") / part, folder, symlinks=True, dirs_exist_ok=True)
        for packed in list(folder.rglob("*.gz")):
            packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
            packed.unlink()
        shutil.copytree(folder / "lstm/model", folder / "sweep/best/model")
        monkeypatch.chdir(folder)
        return folder

    return unpack


@pytest.fixture
def replay(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "experiments")
    return importlib.import_module("replay")


@pytest.fixture
def chat_server(replay, tmp_path, monkeypatch):
    """A language model on loopback that finds the toy's names. Its cache is empty, and retries hardly wait."""
    monkeypatch.setenv("WEAKTAG_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)
    types = {name: label for label, names in NAMES.items() for name in names}

    def answer(request):
        return replay.completion([(it, types[it]) for it in re.findall(rf"\b(?:{'|'.join(types)})\b", request["text"])])

    with replay.Server(answer).running() as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs one of {', '.join(BROWSERS)} on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=NO_NETWORK)


@pytest.fixture(scope="session")
def nested_records():
    """Makes annotated records in which a place's name may lie within an organisation's."""

    def make(count, seed=0):
        draw, records = random.Random(seed), []
        for _ in range(count):
            text, spans = "", []
            for slot in draw.choice(["We wrote to ORG from LOC .", "Today ORG sells bread .", *FRAMES[::3]]).split():
                start, place = len(text), draw.choice(NAMES["LOC"])
                form = draw.choice(["Bank of {}", "{} City Council"]) if slot == "ORG" else "{}"
                text += f"{form.format(place) if slot in ('ORG', 'LOC') else slot} "
                if slot == "ORG":
                    spans.append([start, len(text) - 1, "ORG"])
                if slot in ("ORG", "LOC"):
                    spans.append([start + form.index("{"), start + form.index("{") + len(place), "LOC"])
            records.append({"text": text.strip(), "spans": spans})
        return records

    return make
