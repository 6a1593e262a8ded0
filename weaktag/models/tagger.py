"""A trained tagger, and the folder that holds it."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from weaktag.datasets.corpus import Record, Sentences, Span, attach
from weaktag.datasets.files import record_json
from weaktag.datasets.words import segment
from weaktag.errors import WeaktagError
from weaktag.models.architecture import BILSTM, Architecture, Device
from weaktag.models.hardware import default_device, default_precision, out_of_memory
from weaktag.models.networks.building import build
from weaktag.models.networks.network import Network
from weaktag.models.networks.pretrained import Pretrained, shared
from weaktag.models.networks.tuned import TunedNetwork
from weaktag.models.structure.decoding import decode
from weaktag.models.training.fit import Prediction, Weights

FORMAT_VERSION = 1
_BLOCK_WORDS = {"cpu": 16_384, "mps": 16_384, "cuda": 131_072}
"""Records are tagged this many words at a time: enough to fill batches of like lengths, in bounded memory."""


class Tagger:
    """One network, or the mean of several."""

    def __init__(
        self, architecture: Architecture, pretrained: Pretrained, members: Iterable[Weights], outside_bias: float
    ) -> None:
        self.architecture = architecture
        self.pretrained = pretrained
        self.outside_bias = outside_bias
        self.networks: list[Network] = []
        for weights in members:
            self.networks.append(build(architecture, pretrained, default_precision(pretrained.device), weights))
            self.networks[-1].restore(weights)

    @classmethod
    def of(cls, architecture: Architecture, members: Sequence[Weights], outside_bias: float = 0.0) -> "Tagger":
        pretrained = shared(architecture.encoder, architecture.revision, default_device())
        return cls(architecture, pretrained, members, outside_bias)

    @property
    def types(self) -> tuple[str, ...]:
        return self.architecture.types

    def tag(self, texts: str | Iterable[str], threshold: float = 0.0) -> list[dict[str, Any]]:
        """One record for each text, as `weaktag tag` writes them, without the spans that score under `threshold`."""
        records = map(segment, [texts] if isinstance(texts, str) else texts)
        return [record_json(record) for record in self.tag_records(records, threshold)]

    def tag_records(self, records: Iterable[Record], threshold: float = 0.0) -> Iterator[Record]:
        for block in _blocks(records, _BLOCK_WORDS[self.pretrained.device]):
            found = self.entities(Sentences.of_records(block))
            yield from attach(block, (span for span in found if (span.score or 0.0) >= threshold))

    def entities(self, sentences: Sentences, cache: bool = False) -> list[Span]:
        """Spans counted in words. With `cache`, frozen features are kept on disk for the next tagger."""
        if not len(sentences):
            return []
        return decode(self.predictions(sentences, cache), sentences, self.architecture, self.outside_bias)

    def predictions(self, sentences: Sentences, cache: bool = False) -> list[Prediction]:
        feed = self.networks[0].feed(sentences, cache)
        return [network.predict(feed) for network in self.networks]

    def save(self, folder: Path) -> None:
        """The folder needs nothing outside it. `encoder/` is the first member's, as transformers saves it."""
        folder.mkdir(parents=True, exist_ok=True)
        first = self.networks[0]
        try:
            if self.architecture.encoder != BILSTM:
                encoder = first.encoder if isinstance(first, TunedNetwork) else self.pretrained.model
                self.pretrained.save(folder / "encoder", encoder)
            for index, network in enumerate(self.networks):
                weights = network.weights()
                own = {name: weights[name] for name in weights if index or not name.startswith(Network.PRETRAINED)}
                save_file(own, folder / f"member-{index}.safetensors")
        except SafetensorError as error:
            raise WeaktagError(f"Cannot write the model to {folder}: {error}. Is the disk full?") from None
        described = {
            "format": "weaktag-tagger",
            "version": FORMAT_VERSION,
            "architecture": dataclasses.asdict(self.architecture),
            "members": len(self.networks),
            "outside_bias": self.outside_bias,
        }
        (folder / "tagger.json").write_text(json.dumps(described, indent=2), encoding="utf-8")
        for path in folder.rglob("*.safetensors"):  # safetensors makes its files readable by their owner alone.
            path.chmod((folder / "tagger.json").stat().st_mode)

    @classmethod
    def load(cls, folder: Path, device: Device | None = None) -> "Tagger":
        if not (folder / "tagger.json").is_file():
            raise WeaktagError(f"{folder} holds no tagger. Give the folder that `weaktag train -o` wrote.")
        try:
            described = json.loads((folder / "tagger.json").read_text(encoding="utf-8"))
            if described["version"] > FORMAT_VERSION:
                raise WeaktagError(f"{folder} has model format {described['version']}. Upgrade weaktag to read it.")
            settings = described["architecture"]
            architecture = Architecture(**settings | {"types": tuple(settings["types"])})
            if described["members"] < 1:
                raise ValueError("it has no member")
            pretrained = Pretrained(str((folder / "encoder").resolve()), None, device or default_device())
            if architecture.encoder != BILSTM:
                _load_now(pretrained)
            members = (load_file(folder / f"member-{index}.safetensors") for index in range(described["members"]))
            return cls(architecture, pretrained, members, float(described["outside_bias"]))
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            if isinstance(error, RuntimeError) and out_of_memory(error):
                raise WeaktagError(f"The model in {folder} does not fit in the free memory.") from None
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise WeaktagError(f"The model in {folder} is damaged ({cause}). Copy the whole folder again.") from error


def _load_now(pretrained: Pretrained) -> None:
    """So that damage shows on loading, and the folder is not needed afterwards."""
    if not any(Path(pretrained.encoder).glob("*.safetensors")):  # Or transformers would look for a pickle.
        raise FileNotFoundError("encoder/model.safetensors is missing")
    try:
        _ = pretrained.tokenizer, pretrained.model
    except WeaktagError as error:
        raise ValueError(f"encoder/: {error.__cause__}".splitlines()[0]) from error


def _blocks(records: Iterable[Record], size: int) -> Iterator[list[Record]]:
    block: list[Record] = []
    words = 0
    for record in records:
        block.append(record)
        words += len(record.words) + 1
        if words >= size:
            yield block
            block, words = [], 0
    if block:
        yield block
