"""A tagger that the user already has, as a source: a weaktag run, a spaCy pipeline or a Hugging Face token classifier.

What it finds is cached, so it reads a text only once. Its library is imported only when it is needed.
"""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from itertools import pairwise, repeat
from pathlib import Path
from typing import Any

from weaktag.datasets.corpus import Record, Sentences, attach, in_blocks
from weaktag.datasets.spans import Span
from weaktag.datasets.tags import OUTSIDE, parse_tag, spans_of_tags
from weaktag.errors import WeaktagError, counted
from weaktag.home import home
from weaktag.outputs import write_text
from weaktag.sources.source import TAGGER, Found, Source, SourceContext

log = logging.getLogger(__name__)

_CACHE_VERSION = 2
_BLOCK_WORDS = 20_000
_SENTENCES = 32
_PIECES = 256


@dataclass(frozen=True)
class _Tagger:
    """A tagger that has been located. It loads when `tag` is first called."""

    description: str
    identity: str
    """Changes with its weights."""
    tag: Callable[[Sequence[Record]], Sequence[Sequence[Span]]]
    """Each record's entities, counted in characters."""


class TaggerSource(Source):
    """`--tagger NAME`."""

    kind = TAGGER

    def __init__(self, argument: str, context: SourceContext) -> None:
        super().__init__(argument, context)
        self._tagger = _find(argument)
        self._records = self._cached = 0

    def label(self, records: Iterable[Record]) -> Iterator[Found]:
        blocks = in_blocks(records, repeat(_BLOCK_WORDS))
        return (Found(spans) for block in blocks for spans in self._tagged(block))

    def finish(self) -> None:
        counts = f"{counted(self._records, 'record')}, {self._cached:,} of them from the cache"
        log.info("Ran %s as %s: %s.", self.context.name, self._tagger.description, counts)

    def _tagged(self, block: Sequence[Record]) -> Sequence[Sequence[Span]]:
        described = [_CACHE_VERSION, self._tagger.identity, [(it.text, it.words, it.sentence_ends) for it in block]]
        path = home() / "tagged" / f"{hashlib.sha256(json.dumps(described).encode()).hexdigest()}.json"
        self._records += len(block)
        if (spans := _read_cached(path, len(block))) is not None:
            self._cached += len(block)
            return spans
        found = self._tagger.tag(block)
        rows = [[(it.start, it.end, it.label, it.score, it.id, it.id_score) for it in own] for own in found]
        with suppress(OSError):  # A full disk costs only the cache.
            path.parent.mkdir(parents=True, exist_ok=True)
            write_text(path, json.dumps(rows))
        return found


def _read_cached(path: Path, records: int) -> list[list[Span]] | None:
    """None if the file is missing or damaged."""
    try:
        rows = json.loads(path.read_bytes())
        spans = [
            [Span(start, end, label, (), score, id=it, id_score=near) for start, end, label, score, it, near in own]
            for own in rows
        ]
    except (OSError, ValueError, TypeError):
        return None
    return spans if len(spans) == records else None


def _find(name: str) -> _Tagger:
    """`name` is a folder, an installed spaCy pipeline, or a model on the hub."""
    from weaktag.models.loading import DESCRIPTION, is_export

    folder = Path(name).expanduser()
    for model in (folder, folder / "model", folder / "best" / "model", folder / "onnx"):
        if (model / DESCRIPTION).is_file() or is_export(model):
            return _run(model)
    if pipeline := _spacy_folder(name):
        return _spacy(name, pipeline)
    if folder.exists() and not (folder / "config.json").is_file():
        raise _unusable(name, "it is a file, which --labels may read" if folder.is_file() else "it holds no model")
    return _token_classifier(name)


def _unusable(name: str, cause: str) -> WeaktagError:
    return WeaktagError(
        f"Cannot load the tagger {name!r}: {cause}. --tagger takes a weaktag run, an installed or saved spaCy "
        "pipeline, or a Hugging Face token classifier with safetensors weights, such as dslim/bert-base-NER."
    )


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except WeaktagError:
        raise
    except Exception as error:  # These libraries have no one error for a damaged or a missing model.
        raise _unusable(name, (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")) from error


def _digest(folder: Path) -> str:
    from weaktag.models.digests import digest_of_files

    return digest_of_files(path for path in folder.rglob("*") if path.is_file())


def _by_record(records: Sequence[Record], entities: Sequence[Span]) -> list[Sequence[Span]]:
    """`entities` are sorted, and count words from the first record."""
    return [record.spans for record in attach(records, entities)]


def _run(folder: Path) -> _Tagger:
    from weaktag.models.loading import load_tagger

    load = cache(lambda: load_tagger(folder))

    def tag(records: Sequence[Record]) -> list[Sequence[Span]]:
        return [record.spans for record in load().tag_records(records, streamed=False)]

    return _Tagger("a weaktag run", _digest(folder), tag)


def _spacy_folder(name: str) -> Path | None:
    """An installed pipeline is loaded from its data, so that its package is never imported."""
    folders = [Path(name).expanduser()]
    if name.isidentifier() and (spec := find_spec(name)) and spec.origin and not folders[0].exists():
        folders = sorted(Path(spec.origin).parent.glob(f"{name}-*"))
    return next((folder for folder in folders if (folder / "config.cfg").is_file()), None)


def _spacy(name: str, folder: Path) -> _Tagger:
    if not find_spec("spacy"):
        raise WeaktagError(f"The pipeline {name} needs spaCy. In weaktag's checkout: pip install '.[spacy]'.")

    @cache
    def load() -> Any:
        import spacy

        with _loading(name):
            return spacy.load(folder)

    def tag(records: Sequence[Record]) -> list[Sequence[Span]]:
        if (longest := max(len(record.text) for record in records)) > (most := load().max_length):
            raise WeaktagError(f"{name} reads {most:,} characters at a time, and a record has {longest:,}. Split it.")
        documents = load().pipe(record.text for record in records)
        return [[Span(it.start_char, it.end_char, it.label_) for it in document.ents] for document in documents]

    return _Tagger("a spaCy pipeline", _digest(folder), tag)


def _token_classifier(name: str) -> _Tagger:
    from huggingface_hub import hf_hub_download
    from transformers import AutoConfig, AutoModelForTokenClassification, AutoTokenizer

    from weaktag.models.hardware import default_device
    from weaktag.models.networks.pretrained import quiet

    folder = Path(name).expanduser()
    with _loading(name), quiet():
        revision = None if folder.is_dir() else Path(hf_hub_download(name, "config.json")).parent.name
        place, safely = str(folder) if folder.is_dir() else name, {"revision": revision, "trust_remote_code": False}
        config = AutoConfig.from_pretrained(place, **safely)
        if not any(kind.endswith("ForTokenClassification") for kind in config.architectures or ()):
            raise _unusable(name, "it is not a token classifier")

    @cache
    def load() -> tuple[Any, Any]:
        with _loading(name), quiet():
            model = AutoModelForTokenClassification.from_pretrained(place, use_safetensors=True, **safely)
            tokenizer = AutoTokenizer.from_pretrained(place, add_prefix_space=True, **safely)
            return tokenizer, model.float().to(default_device()).eval()

    def tag(records: Sequence[Record]) -> list[Sequence[Span]]:
        return _by_record(records, _classified(*load(), Sentences.of_records(records)))

    return _Tagger("a Hugging Face token classifier", f"{name}@{revision}" if revision else _digest(folder), tag)


def _classified(tokenizer: Any, model: Any, sentences: Sentences) -> list[Span]:
    """A word has the tag of its first piece. A long sentence goes through windows, and the most central one counts."""
    import torch

    names = {number: parse_tag(label) for number, label in model.config.id2label.items()}
    tags, scores, margins = [OUTSIDE] * sentences.word_count, [0.0] * sentences.word_count, [-1] * sentences.word_count
    pieces = min(_PIECES, tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 2**20) - 2)
    order = sentences.lengths.argsort().tolist()
    for chosen in (order[start : start + _SENTENCES] for start in range(0, len(order), _SENTENCES)):
        encoded = tokenizer(
            [sentences[index] for index in chosen],
            is_split_into_words=True,
            truncation=True,
            max_length=pieces,
            stride=pieces // 4,
            return_overflowing_tokens=True,
            padding=True,
            return_tensors="pt",
        )
        for window, index in enumerate(encoded.pop("overflow_to_sample_mapping").tolist()):
            if not window % _SENTENCES:
                batch = {key: value[window : window + _SENTENCES].to(model.device) for key, value in encoded.items()}
                with torch.inference_mode():
                    best, numbers = (part.tolist() for part in model(**batch).logits.softmax(-1).max(-1))
            words, row = encoded.word_ids(window), window % _SENTENCES
            for piece, (before, word) in enumerate(pairwise([None, *words])):
                if word is not None and word != before:
                    at, margin = sentences.bounds[chosen[index]] + word, min(piece, len(words) - piece)
                    if margin > margins[at]:
                        tags[at], scores[at], margins[at] = names[numbers[row][piece]], best[row][piece], margin
    found = [
        span.moved(start + span.start, start + span.end)
        for start, end in pairwise(sentences.bounds.tolist())
        for span in spans_of_tags(tags[start:end])
    ]
    return [replace(span, score=round(min(scores[span.start : span.end]), 4)) for span in found]
