"""A trained tagger, and the folder that holds it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span
from weaktag.datasets.words import DEFAULT_SPLITTER, Splitter
from weaktag.errors import WeaktagError
from weaktag.migrations import upgraded_weights
from weaktag.models.architecture import BILSTM, Architecture, Device, Precision
from weaktag.models.hardware import default_device, out_of_memory, tagging_precision
from weaktag.models.heads import head_of
from weaktag.models.inference import Calibration, Prediction
from weaktag.models.loading import DESCRIPTION, Description, TextTagger, altered_weights, damaged, member_file
from weaktag.models.networks import build
from weaktag.models.networks.network import Network
from weaktag.models.networks.pretrained import Pretrained, shared
from weaktag.models.networks.transformer import TunedNetwork
from weaktag.models.training.fit import Weights

_BLOCK_WORDS = {"cpu": 16_384, "mps": 16_384, "cuda": 131_072}


class Tagger(TextTagger):
    """One network, or the mean of several."""

    description: Description

    def __init__(self, description: Description, pretrained: Pretrained, members: Iterable[Weights]) -> None:
        self.description, self.pretrained = description, pretrained
        self.architecture, self.head = description.architecture, head_of(description.architecture)
        self.networks: list[Network] = []
        precision = tagging_precision(description.precision, pretrained.device, description.trained_in)
        for weights in members:
            self.networks.append(build(self.architecture, pretrained, precision, weights))
            self.networks[-1].restore(weights)

    @classmethod
    def of(
        cls,
        architecture: Architecture,
        members: Sequence[Weights],
        outside_bias: float = 0.0,
        *,
        device: Device | None = None,
        precision: Precision | None = None,
        splitter: Splitter = DEFAULT_SPLITTER,
        calibration: Calibration | None = None,
        trained_in: Precision | None = None,
    ) -> "Tagger":
        """By default on the best device here. `precision` is only for a user's choice, since it is saved."""
        device = device or default_device()
        if device != "cpu" and device != default_device():  # A cluster's head may lack its workers' GPU.
            device = "cpu"
        description = Description(
            architecture=architecture,
            members=len(members),
            outside_bias=outside_bias,
            splitter=splitter,
            precision=precision,
            calibration=calibration,
            trained_in=trained_in,
        )
        return cls(description, shared(architecture.encoder, architecture.revision, device), members)

    def block_sizes(self, streamed: bool) -> Iterator[int]:
        return repeat(_BLOCK_WORDS[self.pretrained.device])

    def entities(self, sentences: Sentences, cache: bool = False) -> list[Span]:
        """Spans counted in words. With `cache`, frozen features are kept on disk for the next tagger."""
        if not len(sentences):
            return []
        predictions = self.predictions(sentences, cache)
        return self.head.decode(predictions, sentences, self.description.outside_bias, self.description.calibration)

    def predictions(self, sentences: Sentences, cache: bool = False) -> list[Prediction]:
        feed = self.networks[0].feed(sentences, cache)
        return [network.predict(feed) for network in self.networks]

    def _save_network(self, folder: Path) -> None:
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
                save_file(own, folder / member_file(index))
        except SafetensorError as error:
            raise WeaktagError(f"Cannot write the model to {folder}: {error}. Is the disk full?") from None
        self.description.write(folder)
        for path in folder.rglob("*.safetensors"):  # safetensors makes its files readable by their owner alone.
            path.chmod((folder / DESCRIPTION).stat().st_mode)

    @classmethod
    def load(cls, folder: Path, device: Device | None = None) -> "Tagger":
        saved = Description.read(folder)
        device = device or default_device()
        try:
            pretrained = Pretrained(str((folder / "encoder").resolve()), None, device)
            if saved.architecture.encoder != BILSTM:
                _load_now(pretrained)
            members = (upgraded_weights(load_file(folder / member_file(index))) for index in range(saved.members))
            tagger = cls(saved, pretrained, members)
            if altered := altered_weights(folder):
                raise ValueError(altered)
            return tagger
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, MemoryError, SafetensorError) as error:
            raise _load_failure(folder, device, error) from error


def _load_failure(folder: Path, device: Device, error: Exception) -> WeaktagError:
    """torch raises RuntimeError for a device's failures. A damaged file raises other errors before it reaches a GPU."""
    use_cpu = " To tag on the CPU, set CUDA_VISIBLE_DEVICES to an empty value." if device == "cuda" else ""
    if isinstance(error, RuntimeError | MemoryError) and out_of_memory(error):
        return WeaktagError(f"The model in {folder} does not fit in the free memory.{use_cpu}")
    if isinstance(error, RuntimeError) and device != "cpu":
        cause = str(error).partition("\n")[0].rstrip(".")
        return WeaktagError(f"The GPU cannot take the model in {folder}: {cause}. Try again when it is free.{use_cpu}")
    return damaged(folder, error)


def _load_now(pretrained: Pretrained) -> None:
    """So that damage shows on loading, and the folder is not needed afterwards."""
    if not any(Path(pretrained.encoder).glob("*.safetensors")):  # Or transformers would look for a pickle.
        raise FileNotFoundError("encoder/model.safetensors is missing")
    try:
        _ = pretrained.tokenizer, pretrained.model
    except WeaktagError as error:
        if error.__cause__ and out_of_memory(error.__cause__):
            raise MemoryError from error
        raise ValueError(f"encoder/: {error.__cause__}".splitlines()[0]) from error
