"""What a network is and where it runs, as plain values."""

from dataclasses import dataclass
from typing import Literal

BILSTM = "bilstm"
DEFAULT_ENCODER = "FacebookAI/roberta-base"

Decoder = Literal["softmax", "bioes", "crf", "spans"]
Layers = int | Literal["all"]
Device = Literal["cpu", "cuda", "mps"]
Precision = Literal["bfloat16", "float32", "int8"]
"""`int8` is for the matrix products of a frozen encoder. All else is then in float32."""


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """An encoder, a head and a decoder, with nothing left to derive."""

    encoder: str
    """A model hub name, an absolute folder, or `bilstm`."""
    revision: str
    """The hub's commit, or a digest of the folder or of the word vectors."""
    width: int
    depth: int
    """The pretrained encoder's hidden size and number of layers; 0 for the BiLSTM."""
    layers: Layers
    decoder: Decoder
    types: tuple[str, ...]
    vectors: str | None = None
    """The BiLSTM's file of word vectors."""
    train_embeddings: bool = True
    attention_dropout: bool = True
    longest: int = 0
    nested: bool = False
    """For `decoder=spans`: the most words that an entity has, and whether one may lie within another."""
    hidden_units: int = 256
    feature_dropout: float = 0.3
    """For `layers=0`: the size of the network on the frozen features, and the share of them that a step hides."""


@dataclass(frozen=True, kw_only=True)
class Convolutional(Architecture):
    """A student that takes only the piece embeddings from its encoder. `depth` counts its convolutions."""

    units: int
