"""A folder with the network as an ONNX graph, and all that is needed around it."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from weaktag.datasets.corpus import Sentences
from weaktag.datasets.words import OPENING, SCRIPTS, WINDOW, Splitter
from weaktag.errors import WeaktagError
from weaktag.migrations import EXPORT
from weaktag.models.architecture import BILSTM, DEFAULT_ENCODER
from weaktag.models.exports.standalone import script
from weaktag.models.exports.tokenizer import for_words, word_pattern
from weaktag.models.inference import EDGE
from weaktag.models.loading import SETTINGS
from weaktag.models.networks.transformer import FrozenNetwork
from weaktag.models.tagger import Tagger

_INPUTS = ("input_ids", "attention_mask", "word_pieces")
_CANNOT = "The model cannot be written as ONNX"
_OTHER_ENCODER = f"For one that can, train with --encoder {DEFAULT_ENCODER}."


def check(tagger: Tagger) -> None:
    if tagger.architecture.encoder == BILSTM or not tagger.pretrained.tokenizer.is_fast:
        raise WeaktagError(f"{_CANNOT}: only Python code can turn words into its inputs. {_OTHER_ENCODER}")
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if find_spec(name) is None]:
        raise WeaktagError(f"Writing ONNX needs {', '.join(missing)}. In weaktag's checkout: pip install '.[onnx]'.")


def write(tagger: Tagger, folder: Path, int8_on: Sentences | None = None) -> None:
    """With `int8_on`, the graph is quantised for such text."""
    graph = _Graph(tagger).eval()
    batch, pieces, words = (torch.export.Dim(name) for name in ("batch", "pieces", "words"))
    try:
        with _quiet(), torch.no_grad():
            program = torch.onnx.export(
                graph,
                _inputs(tagger, ["Some words to trace .", "And others", "No"]),
                input_names=_INPUTS,
                output_names=[tagger.head.onnx_output],
                dynamic_shapes=({0: batch, 1: pieces}, {0: batch, 1: pieces}, {0: batch, 1: words}),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise WeaktagError(f"{_CANNOT}: torch cannot trace its encoder ({cause}). {_OTHER_ENCODER}") from error
    assert program is not None
    for node in program.model.graph.all_nodes():  # Each has a stack trace, with the paths of this machine.
        node.metadata_props.clear()
    program.save(folder / "model.onnx", external_data=False)  # Past ONNX's 2 GB, it writes model.onnx.data anyway.
    _compare(graph, folder / "model.onnx", _inputs(tagger, ["A sentence of another length than the traced one ."]))
    for_words(tagger.pretrained.tokenizer).save(str(folder / "tokenizer.json"), pretty=False)
    (folder / SETTINGS).write_text(json.dumps(_description(tagger)), encoding="utf-8")
    (folder / "tag.py").write_text(script(), encoding="utf-8")
    if int8_on is not None:
        from weaktag.models.exports.quantisation import quantise

        quantise(folder, int8_on)


class _Graph(nn.Module):
    """Padded sentences in, each word's scores out."""

    def __init__(self, tagger: Tagger) -> None:
        super().__init__()
        self.networks, self.outside_bias = tagger.networks, tagger.description.outside_bias
        frozen = [tagger.pretrained.model] if isinstance(self.networks[0], FrozenNetwork) else []
        self.parts = nn.ModuleList([*self.networks, *frozen])
        """The exporter looks for weights in submodules, and a frozen network does not hold its encoder as one."""

    def forward(self, input_ids: Tensor, attention_mask: Tensor, word_pieces: Tensor) -> Tensor:
        """`word_pieces` is [batch, words, 2]: where a word's first and last piece stand, and -1 for padding."""
        (rows, width), words = input_ids.shape, word_pieces.shape[1]
        places = word_pieces.clamp(min=0) + torch.arange(rows)[:, None, None] * width
        batch = {
            "ids": input_ids,
            "segments": attention_mask,
            "positions": torch.arange(width).expand(rows, width),
            "first_piece": places[:, :, 0].flatten(),
            "last_piece": places[:, :, 1].flatten(),
            "linked": ((word_pieces[:, :, 0] >= 0) & (torch.arange(words) > 0)).flatten(),
        }
        first = self.networks[0]
        if isinstance(first, FrozenNetwork):
            batch["features"] = first.word_features(first.pretrained.model, batch)
        emissions = torch.stack([network.emissions(batch) for network in self.networks]).unflatten(1, (rows, words))
        return first.head.exported(emissions, self.outside_bias)


def _inputs(tagger: Tagger, texts: list[str]) -> tuple[Tensor, ...]:
    sentences = Sentences.of(text.split() for text in texts)
    pieces = tagger.pretrained.pieces(sentences)
    arranged = pieces.arrange(np.arange(len(texts)), packed=False)
    places = np.full((len(texts), sentences.lengths.max(), 2), -1)
    places[np.arange(places.shape[1]) < sentences.lengths[:, None]] = np.stack([pieces.first, pieces.last], axis=1)
    return tuple(map(torch.tensor, (arranged["ids"], arranged["segments"].clip(max=1), places)))


def _compare(graph: _Graph, path: Path, inputs: tuple[Tensor, ...]) -> None:
    """Tracing can mistake one example's shape for a constant, and say nothing."""
    import onnxruntime

    feed = {name: tensor.numpy() for name, tensor in zip(_INPUTS, inputs, strict=True)}
    try:
        (found,) = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, feed)
        with torch.no_grad():
            np.testing.assert_allclose(found, graph(*inputs).numpy(), atol=1e-2)
    except Exception as error:  # onnxruntime's errors share no other class.
        raise WeaktagError(f"{_CANNOT}: the traced graph does not give its scores. {_OTHER_ENCODER}") from error


def _description(tagger: Tagger) -> dict[str, Any]:
    own = tagger.description
    described: dict[str, Any] = {
        **tagger.head.export_settings([network.output for network in tagger.networks], own.outside_bias),
        "word_pattern": word_pattern(tagger.splitter),
        "sentences": _sentence_rules(tagger.splitter),
        "splitter": asdict(tagger.splitter),
        "window": tagger.pretrained.window,
        "unknown_id": tagger.pretrained.tokenizer.unk_token_id or 0,
    }
    if own.calibration:
        described["calibration"] = asdict(own.calibration) | {"edge": EDGE}
    return EXPORT.stamp(described)


def _sentence_rules(splitter: Splitter) -> dict[str, Any]:
    return {
        "language": splitter.language or "en",
        "scripts": {} if splitter.language else SCRIPTS,
        "opening": OPENING,
        "window": None if splitter.version == 1 else WINDOW,
        "inside_words": splitter.version == 1,
    }


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own workings, such as that torchvision is not installed."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
