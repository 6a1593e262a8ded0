"""The fastest student: dilated convolutions (Strubell et al. 2017) over a pretrained encoder's piece embeddings."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from weaktag.datasets.corpus import Sentences
from weaktag.models.architecture import Convolutional, Precision
from weaktag.models.hardware import dropout
from weaktag.models.inputs.batches import Batch, Feed
from weaktag.models.inputs.features import Report
from weaktag.models.networks.network import Network, silent
from weaktag.models.networks.pretrained import Pretrained
from weaktag.models.networks.tuned import PieceFeed

_DILATIONS = (1, 2, 4)
_PIECE_UNITS = 512
_DROPOUT = 0.15


class PieceVectors(nn.Module):
    """A learnt function of each frozen embedding, so it also serves the pieces that the training text lacks."""

    def __init__(self, pretrained: Pretrained, units: int) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.hidden = nn.Linear(pretrained.model.get_input_embeddings().embedding_dim, _PIECE_UNITS)
        self.output = nn.Linear(_PIECE_UNITS, units)

    def forward(self, ids: Tensor) -> Tensor:
        frozen = self.pretrained.model.get_input_embeddings()(ids)
        standard = dropout(functional.layer_norm(frozen, frozen.shape[-1:]), _DROPOUT, self.training)
        return self.output(functional.gelu(self.hidden(standard)))


class ConvolutionalNetwork(Network):
    def __init__(self, architecture: Convolutional, pretrained: Pretrained, precision: Precision) -> None:
        super().__init__(architecture, pretrained.device, precision)
        units, depth = architecture.units, architecture.depth
        self.pretrained = pretrained
        self.pieces: nn.Module = PieceVectors(pretrained, units)
        self.word = nn.Linear(3 * units, units)
        self.norms = nn.ModuleList(nn.LayerNorm(units) for _ in range(depth + 1))
        self.windows = nn.ModuleList(nn.Linear(3 * units, units) for _ in range(depth))
        self.output = self.head.layer(units)

    @torch.no_grad()
    def tabulate(self) -> None:
        """Replace the function of the encoder's embeddings by a table of its values, which ends training."""
        ids = torch.arange(self.pretrained.model.get_input_embeddings().num_embeddings, device=self.device)
        self.pieces = nn.Embedding.from_pretrained(torch.cat([self.pieces.eval()(some) for some in ids.split(4096)]))

    def feed(self, sentences: Sentences, cache: bool, report: Report = silent) -> Feed:
        return PieceFeed(
            sentences, self.pretrained.pieces(sentences), packed=True, rows=self.head.by_sentence, below=None
        )

    def encode(self, batch: Batch) -> Tensor:
        """A word is read by two pieces from each of its ends."""
        pieces, first, last = self.pieces(batch["ids"].flatten()), batch["first_piece"], batch["last_piece"]
        places = (first, torch.minimum(first + 1, last), torch.maximum(last - 1, first), last)
        opening, second, penultimate, ending = (pieces.index_select(0, place) for place in places)
        words = self.word(torch.cat([opening, second + penultimate, ending], dim=1))
        sentence = (~batch["linked"]).long().cumsum(0).unsqueeze(1)
        for index, (norm, window) in enumerate(zip(self.norms, self.windows, strict=False)):
            hidden, reach = dropout(norm(words), _DROPOUT, self.training), _DILATIONS[index % len(_DILATIONS)]
            before, after = (_shifted(hidden, by) * (_shifted(sentence, by) == sentence) for by in (reach, -reach))
            words = words + functional.relu(window(torch.cat([before, hidden, after], dim=1)))
        return self.norms[-1](words)


def _shifted(rows: Tensor, by: int) -> Tensor:
    """Row i of the result is row i - `by`, or zeros."""
    return functional.pad(rows, (0, 0, by, 0))[:-by] if by > 0 else functional.pad(rows, (0, 0, 0, -by))[-by:]
