"""A trained tagger, and the folder that holds it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from weaktag.datasets.corpus import Sentences, Span
from weaktag.datasets.words import DEFAULT_SPLITTER, Splitter
from weaktag.errors import WeaktagError
from weaktag.models.architecture import BILSTM, Architecture, Device, Precision
from weaktag.models.hardware import default_device, default_precision, has_int8, out_of_memory
from weaktag.models.heads import decode
from weaktag.models.inference import Calibration
from weaktag.models.loading import TextTagger
from weaktag.models.networks.building import build
from weaktag.models.networks.network import Network
from weaktag.models.networks.pretrained import Pretrained, shared
from weaktag.models.networks.tuned import TunedNetwork
from weaktag.models.saved import DESCRIPTION, Description, damaged, member_file
from weaktag.models.training.fit import Prediction, Weights

_BLOCK_WORDS = {"cpu": 16_384, "mps": 16_384, "cuda": 131_072}


class Tagger(TextTagger):
    """One network, or the mean of several."""

    def __init__(
        self,
        architecture: Architecture,
        pretrained: Pretrained,
        members: Iterable[Weights],
        outside_bias: float,
        precision: Precision | None = None,
        splitter: Splitter = DEFAULT_SPLITTER,
        calibration: Calibration | None = None,
    ) -> None:
        self.architecture = architecture
        self.pretrained = pretrained
        self.outside_bias = outside_bias
        self.splitter = splitter
        self.calibration = calibration
        self.networks: list[Network] = []
        if precision is None or (precision == "int8" and not has_int8(pretrained.device)):
            precision = default_precision(pretrained.device)
        for weights in members:
            self.networks.append(build(architecture, pretrained, precision, weights))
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
    ) -> "Tagger":
        """By default on the best device here, in its usual precision."""
        device = device or default_device()
        if device != "cpu" and device != default_device():  # A cluster's head may lack its workers' GPU.
            device, precision = "cpu", "float32" if precision == "float32" else None
        pretrained = shared(architecture.encoder, architecture.revision, device)
        return cls(architecture, pretrained, members, outside_bias, precision, splitter, calibration)

    @property
    def types(self) -> tuple[str, ...]:
        return self.architecture.types

    def block_sizes(self) -> Iterator[int]:
        return repeat(_BLOCK_WORDS[self.pretrained.device])

    def entities(self, sentences: Sentences, cache: bool = False) -> list[Span]:
        """Spans counted in words. With `cache`, frozen features are kept on disk for the next tagger."""
        if not len(sentences):
            return []
        predictions = self.predictions(sentences, cache)
        return decode(predictions, sentences, self.architecture, self.outside_bias, self.calibration)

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
                save_file(own, folder / member_file(index))
        except SafetensorError as error:
            raise WeaktagError(f"Cannot write the model to {folder}: {error}. Is the disk full?") from None
        # Kept so that `tag` computes as the run's scores were computed.
        chosen = None if first.precision == default_precision(first.device) else first.precision
        members = len(self.networks)
        Description(self.architecture, members, self.outside_bias, self.splitter, chosen, self.calibration).write(
            folder
        )
        for path in folder.rglob("*.safetensors"):  # safetensors makes its files readable by their owner alone.
            path.chmod((folder / DESCRIPTION).stat().st_mode)

    @classmethod
    def load(cls, folder: Path, device: Device | None = None) -> "Tagger":
        saved = Description.read(folder)
        try:
            pretrained = Pretrained(str((folder / "encoder").resolve()), None, device or default_device())
            if saved.architecture.encoder != BILSTM:
                _load_now(pretrained)
            members = (load_file(folder / member_file(index)) for index in range(saved.members))
            return cls(
                saved.architecture,
                pretrained,
                members,
                saved.outside_bias,
                saved.precision,
                saved.splitter,
                saved.calibration,
            )
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            if isinstance(error, RuntimeError) and out_of_memory(error):
                raise WeaktagError(f"The model in {folder} does not fit in the free memory.") from None
            raise damaged(folder, error) from error


def _load_now(pretrained: Pretrained) -> None:
    """So that damage shows on loading, and the folder is not needed afterwards."""
    if not any(Path(pretrained.encoder).glob("*.safetensors")):  # Or transformers would look for a pickle.
        raise FileNotFoundError("encoder/model.safetensors is missing")
    try:
        _ = pretrained.tokenizer, pretrained.model
    except WeaktagError as error:
        raise ValueError(f"encoder/: {error.__cause__}".splitlines()[0]) from error
