"""The one place that knows the model hub and transformers' loaders, and text that a language model has varied."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from weaktag.datasets.corpus import Sentences
from weaktag.errors import WeaktagError
from weaktag.models.architecture import BILSTM, DEFAULT_ENCODER, Device, Precision
from weaktag.models.batches import WINDOW_PIECES, Pieces, split_into_pieces
from weaktag.models.digests import digest_of_files
from weaktag.models.features import Report
from weaktag.models.hardware import computing_in, to_device
from weaktag.models.inference import by_size
from weaktag.models.networks.network import PREDICTION_BATCH

log = logging.getLogger(__name__)

MASKED_SHARE = 0.15
CANDIDATES = 5
_PACKABLE = {"bert", "roberta", "xlm-roberta", "camembert"}
_TEXTS_KEPT = 4
_FEWEST_POSITIONS = 16
_PROBE = ("The", "ferry", "leaves", "Oslo", "today")


@dataclass(frozen=True)
class Located:
    encoder: str
    revision: str
    width: int
    depth: int
    packable: bool


def locate(encoder: str) -> Located:
    """Pin an encoder's name or folder to its content, without loading its weights."""
    folder = Path(encoder).expanduser()
    if not folder.is_dir():
        return _locate_on_hub(encoder)
    with _loading(encoder):
        files = (path for path in folder.resolve().iterdir() if path.is_file())
        revision = _revision(frozenset((path, path.stat().st_size, path.stat().st_ctime_ns) for path in files))
    return _located(str(folder.resolve()), revision)


@lru_cache
def _revision(files: frozenset[tuple[Path, int, int]]) -> str:
    """A sweep asks for each trial, so the weights are read again only if a file's size or time of change is new."""
    return digest_of_files(path for path, _, _ in files)


@lru_cache
def _locate_on_hub(encoder: str) -> Located:
    from huggingface_hub import hf_hub_download

    with _loading(encoder):
        revision = Path(hf_hub_download(encoder, "config.json")).parent.name
    return _located(encoder, revision)


@lru_cache
def _located(encoder: str, revision: str) -> Located:
    with _loading(encoder):
        config = _config(encoder, revision)
        if not _gives_running_text(_with_spaces(_tokenizer(encoder, revision))):
            raise ValueError("its tokenizer gives single words other pieces than it gives running text")
    return Located(encoder, revision, config.hidden_size, config.num_hidden_layers, can_pack(config))


def _config(encoder: str, revision: str | None) -> Any:
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(encoder, revision=revision, trust_remote_code=False)
    sizes = ("vocab_size", "hidden_size", "num_hidden_layers")
    if config.is_encoder_decoder or not all(hasattr(config, size) for size in sizes):
        raise ValueError(f"a {config.model_type} model is not a text encoder")
    if _positions(config) < _FEWEST_POSITIONS:
        raise ValueError(f"it reads only {_positions(config)} pieces at a time")
    return config


def _positions(config: Any) -> int:
    """An encoder with no limit of its own states none, or -1 as XLNet does."""
    stated = getattr(config, "max_position_embeddings", None) or -1
    return stated if stated > 0 else WINDOW_PIECES + 2


def _tokenizer(encoder: str, revision: str | None) -> Any:
    from transformers import AutoTokenizer

    try:
        # Without the space, byte-level tokenizers read every split word as the middle of another.
        tokenizer = AutoTokenizer.from_pretrained(
            encoder, add_prefix_space=True, revision=revision, trust_remote_code=False
        )
    except (ValueError, ImportError) as error:
        # Without sentencepiece, transformers takes its file for one of tiktoken's, and asks for that package.
        if not find_spec("sentencepiece") and any(name in str(error).lower() for name in ("sentencepiece", "tiktoken")):
            raise WeaktagError(
                f"The tokenizer of {encoder!r} needs more packages. Run: pip install sentencepiece protobuf"
            ) from error
        raise
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:  # What transformers makes up without files.
        raise ValueError("its tokenizer's files are missing")
    return tokenizer


def _gives_running_text(tokenizer: Any) -> bool:
    """Whether split words get the pieces that they have inside a sentence, which is what the encoder has learnt."""

    def pieces(*words: str) -> list[int]:
        return tokenizer(list(words), is_split_into_words=True, add_special_tokens=False)["input_ids"]

    apart = pieces(*_PROBE[1:])
    return pieces(" ".join(_PROBE))[-len(apart) :] == apart


def _with_spaces(tokenizer: Any) -> Any:
    """Do what `add_prefix_space` asks of a tokenizer that ignores it, as ModernBERT's does. Saving keeps this."""
    from tokenizers import normalizers, pre_tokenizers

    if not tokenizer.is_fast or _gives_running_text(tokenizer):
        return tokenizer
    backend = tokenizer.backend_tokenizer
    if isinstance(backend.pre_tokenizer, pre_tokenizers.ByteLevel):
        backend.pre_tokenizer.add_prefix_space = True
    else:
        backend.normalizer = normalizers.Sequence([normalizers.Prepend(" "), *filter(None, [backend.normalizer])])
    return tokenizer


def needs_float32(config: Any) -> bool:
    """The first DeBERTa masks attention with float32's lowest number, which overflows bfloat16."""
    return bool(config.model_type == "deberta")


def can_pack(config: Any) -> bool:
    """Whether the model is a stack of BERT's layers, which `transformer.py` runs on packed rows."""
    absolute = getattr(config, "position_embedding_type", "absolute") == "absolute"
    return config.model_type in _PACKABLE and absolute and not getattr(config, "is_decoder", False)


def layers_of(model: Any) -> Any | None:
    """The encoder's list of layers. One whose layers share their weights, as ALBERT's do, has none."""
    from torch import nn

    depth = model.config.num_hidden_layers
    return next((part for part in model.modules() if isinstance(part, nn.ModuleList) and len(part) == depth), None)


class Pretrained:
    """A tokenizer and frozen weights, each loaded when first needed.

    Without a revision, the folder is a saved tagger's, and its tokenizer stays exactly as it was in training.
    """

    def __init__(self, encoder: str, revision: str | None, device: Device) -> None:
        self.encoder = encoder
        self.device = device
        self._revision = revision
        self._options = {"revision": self._revision, "trust_remote_code": False}
        self._pieces: dict[str, Pieces] = {}

    @cached_property
    def tokenizer(self) -> Any:
        with _loading(self.encoder):
            tokenizer = _tokenizer(self.encoder, self._revision)
        return tokenizer if self._revision is None else _with_spaces(tokenizer)

    @cached_property
    def model(self) -> Any:
        from transformers import AutoModel

        with _loading(self.encoder):
            model, report = AutoModel.from_pretrained(
                self.encoder, dtype="float32", output_loading_info=True, **self._options
            )
            # transformers fills in missing weights at random. Nothing here reads the pooler's.
            if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler.")):
                raise ValueError(f"{len(missing)} of its weights are missing, such as {missing[0]}")
        if can_pack(model.config):
            model.pooler = None
        return model.requires_grad_(False).eval().to(self.device)

    @cached_property
    def int8_model(self) -> Any:
        from weaktag.models.networks.packed import quantised

        return quantised(self.model)

    def lowest(self, depth: int) -> Any:
        """The encoder without the layers above `depth`. It shares its weights with `model`."""
        if depth == self.model.config.num_hidden_layers:
            return self.model
        cut = copy.deepcopy(self.model, {id(parameter): parameter for parameter in self.model.parameters()})
        if (stack := layers_of(cut)) is not None:
            del stack[depth:]
        cut.config.num_hidden_layers = depth
        if kinds := getattr(cut.config, "layer_types", None):
            cut.config.layer_types = kinds[:depth]
        return cut

    @property
    def most_pieces(self) -> int:
        """What the encoder can read at once. RoBERTa keeps two positions for itself."""
        return _positions(self.model.config) - 2

    @property
    def window(self) -> int:
        return min(WINDOW_PIECES, self.most_pieces)

    def language_model(self) -> Any | None:
        """The encoder with its pretrained head for masked words, if it has one that runs in every precision."""
        from transformers import MODEL_FOR_MASKED_LM_MAPPING, AutoModelForMaskedLM

        config = self.model.config
        if type(config) not in MODEL_FOR_MASKED_LM_MAPPING or needs_float32(config) or not self.tokenizer.mask_token:
            return None
        with _loading(self.encoder):
            model, report = AutoModelForMaskedLM.from_pretrained(
                self.encoder, dtype="float32", output_loading_info=True, **self._options
            )
        return None if report["missing_keys"] else model.eval().to(self.device)

    def pieces(self, sentences: Sentences) -> Pieces:
        """The last few texts are remembered, so that a worker tokenises a corpus once for all its fits."""
        pieces = self._pieces.pop(sentences.digest, None)
        if pieces is None:
            pieces = split_into_pieces(sentences, self.tokenizer, self.window)
        self._pieces = dict(list(self._pieces.items())[1 - _TEXTS_KEPT :]) | {sentences.digest: pieces}
        return pieces

    def save(self, folder: Path, model: Any) -> None:
        """Write the tokenizer and `model`, which is this encoder or a tuned copy of it."""
        with quiet():
            self.tokenizer.save_pretrained(folder)
            model.save_pretrained(folder)


@lru_cache(maxsize=1)
def shared(encoder: str, revision: str, device: Device) -> Pretrained:
    """The process's one copy of the encoder that it is training on."""
    return Pretrained(encoder, revision, device)


@contextmanager
def quiet() -> Iterator[None]:
    """transformers warns of every head that it leaves out, which is just what an encoder should do."""
    from transformers.utils import logging as its_logging

    verbosity, bars = its_logging.get_verbosity(), its_logging.is_progress_bar_enabled()
    its_logging.set_verbosity_error()
    its_logging.disable_progress_bar()
    try:
        yield
    finally:
        its_logging.set_verbosity(verbosity)
        if bars:
            its_logging.enable_progress_bar()


@contextmanager
def _loading(encoder: str) -> Iterator[None]:
    try:
        with quiet():
            yield
    except WeaktagError:
        raise
    except Exception as error:  # For a damaged file, tokenizers raises this very class.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise WeaktagError(
            f"Cannot load the encoder {encoder!r}: {cause}. An encoder is a name on the Hugging Face hub, such as "
            f"{DEFAULT_ENCODER}, a folder that holds such a model, or {BILSTM}."
        ) from error


@torch.no_grad()
def refilled(
    pieces: Pieces, pretrained: Pretrained, precision: Precision, random: np.random.Generator, report: Report
) -> np.ndarray | None:
    """Another `pieces.ids`, or None if the encoder has no language-model head.

    A masked piece is drawn from the model's top five, among those that keep its capital and its start of a word.
    If none does, it stays.
    """
    model = pretrained.language_model()
    if model is None:
        return None
    forms = piece_forms(pretrained.tokenizer, model.config.vocab_size)
    masked = (random.random(len(pieces.ids)) < MASKED_SHARE) & (forms[pieces.ids] >= 0)
    ids = pieces.ids.copy()
    batches = list(by_size(np.arange(len(pieces.sizes)), pieces.sizes, PREDICTION_BATCH["cpu"]))
    for done, chosen in enumerate(batches):
        report("augmenting", done, len(batches))
        arranged = pieces.arrange(chosen, packed=False)
        real = arranged["segments"] > 0
        hidden = masked[arranged["source"]] & real
        inputs = {
            "input_ids": np.where(hidden, pretrained.tokenizer.mask_token_id, arranged["ids"]),
            "attention_mask": real.astype(np.int64),
        }
        with computing_in(precision, pretrained.device):
            logits = model(**to_device(inputs, pretrained.device)).logits
        best = logits[torch.from_numpy(hidden).to(logits.device)].float().topk(CANDIDATES)
        candidates, places = best.indices.cpu().numpy(), arranged["source"][hidden]
        fitting = forms[candidates] == forms[ids[places], None]
        # The largest of logit plus Gumbel noise is a draw in proportion to probability.
        drawn = np.where(fitting, best.values.cpu().numpy() + random.gumbel(size=fitting.shape), -np.inf).argmax(1)
        ids[places] = np.where(fitting.any(1), candidates[np.arange(len(places)), drawn], ids[places])
    return ids


def piece_forms(tokenizer: Any, size: int) -> np.ndarray:
    """[vocabulary]: equal where pieces agree in starting a word and in having a capital; -1 for special pieces."""
    forms = np.full(max(size, len(tokenizer)), -1)
    vocabulary = tokenizer.get_vocab()
    # WordPiece marks a continuation, the others a start.
    mark = max(("##", "Ġ", "▁"), key=lambda mark: sum(piece.startswith(mark) for piece in vocabulary))
    for piece, index in vocabulary.items():
        # Decoded, because a byte-level piece spells "é" as "Ã©".
        text = tokenizer.convert_tokens_to_string([piece.removeprefix(mark)])
        forms[index] = 2 * piece.startswith(mark) + text[:1].isupper()
    forms[tokenizer.all_special_ids] = -1
    return forms
