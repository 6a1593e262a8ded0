import json
from dataclasses import dataclass

import pytest

from weaktag.cli import main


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
