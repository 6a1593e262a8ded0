"""What `training.py` measures weaktag against: transformers used in the ordinary way, with its good settings."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.attention import sdpa_kernel
from transformers import AutoModelForTokenClassification, AutoTokenizer, pipeline

from weaktag.datasets.corpus import Sentences
from weaktag.models.hardware import ATTENTION

IGNORED = -100


def clock(device: str) -> float:
    if device != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def plain_loop(
    encoder: str, text: Sentences, tags: np.ndarray, batches: Sequence[np.ndarray], device: str, bfloat16: bool
) -> float:
    """Seconds for the batches, each padded to its longest sentence. Tokenising and a warm-up are not counted."""
    tokenizer = AutoTokenizer.from_pretrained(encoder, add_prefix_space=True)
    model = AutoModelForTokenClassification.from_pretrained(encoder, num_labels=int(tags.max()) + 1).to(device).train()
    optimiser = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True)
    prepared = [_padded(tokenizer, text, tags, chosen, device) for chosen in batches]

    def train(steps: Sequence[dict[str, torch.Tensor]]) -> float:
        started = clock(device)
        for batch in steps:
            with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
                loss = model(**batch).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
        return clock(device) - started

    with sdpa_kernel(ATTENTION):
        train(prepared[: 1 if device == "cpu" else 50])
        return train(prepared)


def _padded(tokenizer: Any, text: Sentences, tags: np.ndarray, chosen: np.ndarray, device: str) -> dict[str, Any]:
    batch = tokenizer([text[index] for index in chosen], is_split_into_words=True, padding=True, return_tensors="pt")
    labels = torch.full_like(batch["input_ids"], IGNORED)
    for row, index in enumerate(chosen):
        words = batch.word_ids(row)
        for piece, word in enumerate(words):
            if word is not None and words[piece - 1] != word:
                labels[row, piece] = int(tags[text.bounds[index] + word])
    return {name: tensor.to(device) for name, tensor in {**batch, "labels": labels}.items()}


def batched_pipeline(encoder: str, texts: list[str], device: str, bfloat16: bool, by_length: bool) -> float:
    """Seconds to tag the texts, after a warm-up."""
    dtype = torch.bfloat16 if bfloat16 else torch.float32
    model = AutoModelForTokenClassification.from_pretrained(encoder, id2label={0: "O", 1: "I-X"}, dtype=dtype)
    model.classifier.bias.data[0] = 100  # Entities cost the pipeline time, and an untrained head finds too many.
    tagger = pipeline(
        "token-classification",
        model=model,
        tokenizer=AutoTokenizer.from_pretrained(encoder),
        aggregation_strategy="simple",
        batch_size=32 if device == "cpu" else 256,
        device=device,
    )
    with sdpa_kernel(ATTENTION):
        tagger(texts[:16])
        started = clock(device)
        tagger(sorted(texts, key=len) if by_length else texts)
        return clock(device) - started
