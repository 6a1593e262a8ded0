"""Copies of sentences in which the pretrained language model has replaced some pieces (Meng et al. 2021)."""

from typing import Any

import numpy as np
import torch

from weaktag.models.architecture import Precision
from weaktag.models.hardware import computing_in, to_device
from weaktag.models.inference import by_size
from weaktag.models.inputs.features import Report
from weaktag.models.inputs.pieces import Pieces
from weaktag.models.networks.network import PREDICTION_BATCH
from weaktag.models.networks.pretrained import Pretrained

MASKED_SHARE = 0.15
CANDIDATES = 5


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
