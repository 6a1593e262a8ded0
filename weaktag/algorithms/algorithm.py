"""What all algorithms share: the network's settings, and how those left open are derived."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from weaktag.algorithms.catalogue import check_ranges, setting
from weaktag.algorithms.nesting import learns_nested, longest_span, nests, training_labels
from weaktag.algorithms.task import Outcome, Runner, Task
from weaktag.datasets.corpus import Corpus, Sentences
from weaktag.errors import OptionError, WeaktagError
from weaktag.models.architecture import BILSTM, DEFAULT_ENCODER, Architecture, Decoder, Device, Layers, Precision
from weaktag.models.digests import derive_seed, digest_of_files
from weaktag.models.features import bytes_per_word, sample_within_limit
from weaktag.models.hardware import training_precision
from weaktag.models.networks.bilstm import read_vectors
from weaktag.models.networks.pretrained import Located, locate
from weaktag.models.training.fit import Fit, FitResult, Prediction, Stage, scoring_fit

log = logging.getLogger(__name__)

Mode = Literal["frozen", "top", "full", "bilstm"]
MOST_TYPES = 200
MULTILINGUAL_ENCODER = "FacebookAI/xlm-roberta-base"
_BATCH_WORDS, _LEAST_BATCH = 600, 4
_PASSAGES, _PASSAGE_WORDS = 60, 70
_UNLIKELY = 1e-3
"""A passage is foreign below this probability of English. Lists of names or chemicals are ambiguous, and stay above."""
_MOST_FOREIGN = 1 / 3


@dataclass(frozen=True)
class Length:
    """A fit takes `epochs` passes over its sentences, but no fewer steps than `least` and no more than `most`."""

    epochs: float
    least: int
    most: int


LEARNING_RATES: Mapping[Mode, float] = {"frozen": 1e-3, "top": 1e-4, "full": 2e-5, "bilstm": 4e-3}


def mode_of(architecture: Architecture) -> Mode:
    if architecture.encoder == BILSTM:
        return "bilstm"
    return "full" if architecture.layers == "all" else "top" if architecture.layers else "frozen"


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """A subclass adds its own settings as fields, and implements `train`. A setting that is None is derived."""

    encoder: str | None = None
    layers: int | Literal["all"] | None = setting(None, least=0)
    decoder: Decoder | None = "softmax"
    epochs: float | None = setting(None, above=0, most=10_000)
    steps: int | None = setting(None, least=1, most=10_000_000)
    batch_size: int | None = setting(32, least=1, most=65_536)
    learning_rate: float | None = setting(None, above=0, most=1)
    device: Device | None = None
    precision: Precision | None = None
    vectors: str | None = None
    train_embeddings: bool | None = None
    attention_dropout: bool | None = None
    cuda_graphs: bool = True

    PRESETS: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    LENGTHS: ClassVar[Mapping[Mode, Length]] = {
        "frozen": Length(2, 300, 4000),
        "top": Length(2, 200, 4000),
        "full": Length(3, 150, 10_000),
        "bilstm": Length(12, 600, 20_000),
    }
    FROZEN_NETWORK: ClassVar[Mapping[str, Any]] = {}
    """Fields of `Architecture` that differ from the usual ones."""
    KEPT_LAYERS: ClassVar[float] = 1
    """The share of the encoder, from the bottom, that a network with `layers=all` keeps."""
    uses_gold: ClassVar[bool] = False
    """Whether it is an upper bound, to be given the complete training labels where they are known."""
    simulates_user: ClassVar[bool] = False
    """Whether it is an experiment that answers questions from those labels. It gets them beside the weak ones."""
    learns_spans: ClassVar[bool] = False
    """Whether its losses work with `decoder=spans`, where a word has no single tag."""
    flat_decoder: ClassVar[Decoder] = "softmax"
    """What a `decoder` of None stands for, unless the labels nest."""

    def __post_init__(self) -> None:
        check_ranges(self)
        if self.steps is not None and self.epochs is not None:
            raise OptionError(("steps",), "Both steps and epochs are set. Give the length of a fit in one of them.")
        if self.decoder == "spans" and not self.learns_spans:
            raise OptionError(
                ("decoder",),
                f"{type(self).__name__} gives each word one tag, so it cannot train with decoder=spans. "
                "Leave that out, or use --algorithm auto or simple.",
            )

    @property
    def uses_dev(self) -> bool:
        """Whether it may train on the dev set."""
        return False

    def train(self, task: Task, runner: Runner) -> Outcome:
        raise NotImplementedError

    def first_fits(self, task: Task) -> Sequence[Fit]:
        """The fits that `train` asks for first. It is optional, and lets a sweep train those of many trials at once."""
        return ()

    def task(self, corpus: Corpus, dev: Corpus | None, seed: int, device: Device, *, announce: bool = True) -> Task:
        """Settle the network, and with `announce` tell the user. `device` is the best that the runner offers."""
        if not corpus.entities:
            raise WeaktagError("The training text has no labelled entity. Label some, or give a --dictionary.")
        clean = dev if self.uses_dev else None
        decoder = self.decoder_for(corpus, dev)
        nested = decoder == "spans" and learns_nested(corpus, clean)
        corpus = training_labels(corpus, clean, nested)
        if len(types := self.types_for(corpus, dev)) > MOST_TYPES:
            raise WeaktagError(
                f"The labels have {len(types)} types, such as {', '.join(types[:3])}; the limit is "
                f"{MOST_TYPES}. Is the right column read as the type?"
            )
        if self.device not in (None, "cpu", device):
            raise OptionError(
                ("device",), f"device={self.device} is not available here. Use device={device}, or leave it out."
            )
        device = self.device or device
        encoder, notices = self.encoder_for(corpus), []
        if encoder == MULTILINGUAL_ENCODER and self.encoder is None:
            notices.append(f"The text is not English, so the encoder is {encoder}. --encoder chooses another.")
        if decoder == "spans" and self.decoder is None:
            notices.append(
                "Some labelled entities lie within others, so the decoder is spans, which finds both. "
                f"--set decoder={self.flat_decoder} finds only the outer ones."
            )
        for notice in notices:
            _say_once(notice)
        located, fully = self._locate(encoder), self.fine_tunes_fully(device)
        layers = self._layers(located, corpus, dev, device)
        architecture = Architecture(
            encoder=located.encoder,
            revision=located.revision,
            width=located.width,
            depth=math.ceil(self.KEPT_LAYERS * located.depth) if layers == "all" else located.depth,
            layers=layers,
            decoder=decoder,
            types=types,
            vectors=self.vectors and str(Path(self.vectors).expanduser().resolve()),
            train_embeddings=fully if self.train_embeddings is None else self.train_embeddings,
            attention_dropout=fully if self.attention_dropout is None else self.attention_dropout,
            longest=longest_span([corpus, clean] if clean else [corpus]) if decoder == "spans" else 0,
            nested=nested,
            **self.FROZEN_NETWORK,
        )
        precision = "float32" if located.encoder == BILSTM else self.precision
        words = corpus.sentences.word_count if architecture.layers == 0 else 0
        precision = training_precision(precision, device, located.packable, frozen_words=words)
        if announce:
            _announce(encoder, layers, architecture.depth, located.packable, device, precision)
        return Task(
            corpus=corpus,
            dev=dev,
            seed=seed,
            architecture=architecture,
            device=device,
            precision=precision,
            encoder_depth=located.depth,
            notices=notices,
        )

    def types_for(self, corpus: Corpus, dev: Corpus | None) -> tuple[str, ...]:
        return corpus.types

    def decoder_for(self, corpus: Corpus, dev: Corpus | None) -> Decoder:
        """The user's decoder, or else `spans` if the annotations or the clean sentences nest."""
        if self.decoder is not None:
            return self.decoder
        learnt = [corpus, dev] if dev is not None and self.uses_dev else [corpus]
        return "spans" if self.learns_spans and any(map(nests, learnt)) else self.flat_decoder

    def encoder_for(self, corpus: Corpus) -> str:
        """The user's encoder, or else the default for the language of the training text."""
        if self.encoder is not None:
            return self.encoder
        return DEFAULT_ENCODER if is_english(corpus.sentences) else MULTILINGUAL_ENCODER

    def fine_tunes_fully(self, device: Device) -> bool:
        """Whether the whole encoder trains by default, as in the papers. On a CPU that would take hours."""
        return device != "cpu"

    def _locate(self, encoder: str) -> Located:
        if encoder.lower() != BILSTM:
            if self.vectors:
                raise OptionError(
                    ("vectors",), f"vectors are for --encoder {BILSTM}; {encoder} has its own embeddings."
                )
            return locate(encoder)
        files = [Path(self.vectors).expanduser()] if self.vectors else []
        for file in files:
            read_vectors(file, most=100)
        return Located(BILSTM, digest_of_files(files), 0, 0, packable=True)

    def _layers(self, located: Located, corpus: Corpus, dev: Corpus | None, device: Device) -> Layers:
        if located.encoder == BILSTM:
            if self.layers not in (None, "all"):
                raise OptionError(
                    ("layers",), f"layers={self.layers} is for transformers. The BiLSTM always trains whole."
                )
            return "all"
        if isinstance(self.layers, int) and self.layers > located.depth:
            raise OptionError(
                ("layers",), f"layers={self.layers}, but {located.encoder} has {located.depth}. Use layers=all."
            )
        return self.default_layers(located, corpus, dev, device) if self.layers is None else self.layers

    def default_layers(self, located: Located, corpus: Corpus, dev: Corpus | None, device: Device) -> Layers:
        return "all" if self.fine_tunes_fully(device) else 0

    def networks_for(self, task: Task) -> Sequence[Architecture]:
        """Every kind of network that `train` will run over the whole text."""
        return [task.architecture]

    def expected_seconds(self, task: Task) -> float | None:
        """A rough forecast for this machine, if the algorithm can give one."""
        return None

    def batch_of(self, task: Task) -> int:
        """The sentences in a batch: `batch_size`, or else as many as have about 600 words."""
        text = task.corpus.sentences
        return self.batch_size or max(_LEAST_BATCH, round(_BATCH_WORDS * len(text) / text.word_count))

    def length(self, task: Task, sentences: int | None = None) -> int:
        """The steps of a fit on that many sentences, or on the whole corpus."""
        if self.steps is not None:
            return self.steps
        epoch = math.ceil((sentences or len(task.corpus.sentences)) / self.batch_of(task))
        if self.epochs is not None:
            return math.ceil(self.epochs * epoch)
        length = self.LENGTHS[mode_of(task.architecture)]
        return int(np.clip(length.epochs * epoch, length.least, length.most))

    def resolved(self, task: Task) -> dict[str, Any]:
        """The settings by name, with the values that were derived for this task. A subclass adds those it derives."""
        network = ("encoder", "layers", "decoder", "train_embeddings", "attention_dropout")
        return asdict(self) | {
            **{name: getattr(task.architecture, name) for name in network},
            "steps": self.length(task),
            "batch_size": self.batch_of(task),
            "learning_rate": self._learning_rate(task),
            "device": task.device,
            "precision": task.precision,
        }

    def _learning_rate(self, task: Task) -> float:
        return self.learning_rate or LEARNING_RATES[mode_of(task.architecture)]

    def fit(self, task: Task, role: str, *stages: Stage, index: int = 0, **changes: Any) -> Fit:
        """A fit on the training text with this algorithm's settings. `changes` set other fields of `Fit`."""
        fields: dict[str, Any] = {
            "architecture": task.architecture,
            "device": task.device,
            "precision": task.precision,
            "text": task.corpus.sentences,
            "batch_size": self.batch_of(task),
            "learning_rate": self._learning_rate(task),
            "seed": derive_seed(task.seed, role, index),
            "evaluate_on": None if task.dev is None else task.dev.sentences,
            "keep_weights": role == "final",
            "cuda_graphs": self.cuda_graphs,
        }
        return Fit(role=role, stages=stages, **fields | changes)


def within_feature_limit(algorithm: Algorithm, task: Task) -> Task:
    """The task itself, or the same on a sample of its text if the features of all of it exceed the user's limit."""
    sample = sample_within_limit(task.corpus, sum(map(bytes_per_word, algorithm.networks_for(task))))
    return task if sample is None else replace(task, corpus=sample.corpus, sample=sample)


def predictions_of(task: Task, runner: Runner, members: Sequence[FitResult], text: Sentences) -> list[Prediction]:
    """What each of the task's trained fits makes of a text, on the device and in the precision of its training."""
    fits = [scoring_fit(member.checkpoint, text, task.architecture, task.device, task.precision) for member in members]
    return [result.predicted for result in runner.run(fits)]


@lru_cache(maxsize=2)
def _say_once(message: str) -> None:
    log.info(message)


@lru_cache(maxsize=1)  # Once, not for each seed or trial.
def _announce(encoder: str, layers: Layers, depth: int, packable: bool, device: Device, precision: Precision) -> None:
    if encoder.lower() == BILSTM:
        log.info(f"Training a BiLSTM on {device}.")
    elif layers == 0:
        log.info(
            f"Training a small head on frozen {encoder} ({device}, {precision}). "
            "--set layers=all fine-tunes the encoder instead: much slower, and not always better."
        )
    else:
        which = f"{depth} layers" if layers == "all" else f"the top {layers} layers"
        log.info(f"Fine-tuning {which} of {encoder} ({device}, {precision}). --set layers=0 freezes it: much faster.")
    if not packable:
        log.info(f"{encoder} cannot run on packed sentences, so its batches are padded, which is slower.")


def is_english(text: Sentences) -> bool:
    """False if over a third of some passages from all over the text are clearly in other languages."""
    count = min(_PASSAGES, max(1, text.word_count // _PASSAGE_WORDS))
    starts = np.linspace(0, text.word_count, count, endpoint=False, dtype=np.int64)
    passages = (text.words[start : start + _PASSAGE_WORDS].to_pylist() for start in starts)
    return _foreign_share(tuple(" ".join(filter(_is_word, words)).lower() for words in passages)) <= _MOST_FOREIGN


def _is_word(word: str) -> bool:
    """Numbers, codes and punctuation belong to no language."""
    return any(map(str.isalpha, word)) and not (word.isascii() and any(map(str.isdigit, word)))


@lru_cache(maxsize=16)  # The answer is kept and not the identifier, which takes 100 MB.
def _foreign_share(passages: tuple[str, ...]) -> float:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    return sum(dict(identifier.rank(passage))["en"] < _UNLIKELY for passage in passages) / len(passages)
