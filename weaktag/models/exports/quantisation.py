"""Turning an export's graph into int8, so that a text's scores do not depend on the other texts in its batch.

ONNX Runtime's dynamic quantisation scales each activation by its range in the batch. About one span in a hundred then
comes and goes with the way in which texts are batched. So each range is measured once, and becomes a constant. Its
static quantisation would also round the products and the attention, which stay in floating point here.
"""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from weaktag.datasets.corpus import Sentences
from weaktag.models.exports.tag import Model

_SENTENCES = 500
_QUANTILE = 0.9
"""A range covers all values of this share of the batches. Rarer extremes would make every other value coarser."""


def quantise(folder: Path, text: Sentences) -> None:
    """Replace the graph of a finished export. The activations' ranges are measured on a sample of `text`."""
    path = folder / "model.onnx"
    model = _dynamically_quantised(path)
    nodes = [node for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    model.graph.output.extend(helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output[1:])
    onnx.save(model, path)
    del model.graph.output[1:]
    for node, (low, high) in zip(nodes, _Measuring(folder).ranges(text), strict=True):
        scale = (high - low) / 255 or 1.0
        constants: list[np.ndarray] = [np.array(scale, np.float32), np.array(round(-low / scale), np.uint8)]
        model.graph.initializer.extend(map(numpy_helper.from_array, constants, node.output[1:]))
        node.CopyFrom(helper.make_node("QuantizeLinear", [node.input[0], *node.output[1:]], node.output[:1], node.name))
    onnx.save(model, path)


def _dynamically_quantised(path: Path) -> onnx.ModelProto:
    """Weights and embeddings become int8. Weights use 7 of the bits, or sums would saturate on a CPU without VNNI."""
    from onnxruntime.quantization import quantize_dynamic

    model = onnx.load(path)
    del model.graph.value_info[:]  # The quantiser transposes weights, and then trips over their recorded shapes.
    path.with_name("model.onnx.data").unlink(missing_ok=True)
    # It advises a step that the exporter has taken, through the root logger, which it would set up in doing so.
    root = logging.getLogger()
    handlers, root.handlers = root.handlers, [logging.NullHandler()]
    try:
        quantize_dynamic(model, path, op_types_to_quantize=["MatMul", "Gather"], per_channel=True, reduce_range=True)
    finally:
        root.handlers = handlers
    return onnx.load(path)


class _Measuring(Model):
    """Runs a graph whose further outputs are each activation's scale and zero point."""

    def ranges(self, text: Sentences) -> list[tuple[float, float]]:
        self._batches: list[Any] = []
        self.entities([text[index] for index in range(0, len(text), 1 + len(text) // _SENTENCES)])
        scales, zeros = np.array(self._batches, dtype=float).reshape(len(self._batches), -1, 2).T
        low, high = np.quantile([zeros * scales, (255 - zeros) * scales], _QUANTILE, axis=-1)
        return list(zip(-low, high, strict=True))

    def run(self, ids: np.ndarray, mask: np.ndarray, places: np.ndarray) -> np.ndarray:
        scores, *found = self.session.run(None, {"input_ids": ids, "attention_mask": mask, "word_pieces": places})
        self._batches.append(found)
        return scores
