"""A folder that transformers' token-classification pipeline loads."""

import copy
import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span
from weaktag.errors import WeaktagError
from weaktag.models.architecture import BILSTM, DEFAULT_ENCODER
from weaktag.models.exports.tokenizer import for_text
from weaktag.models.networks.pretrained import quiet
from weaktag.models.networks.tuned import TunedNetwork
from weaktag.models.tagger import Tagger

FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
_CANNOT = "The model cannot be written as a Hugging Face folder"
_OTHER_ENCODER = f"For one that can, train with --encoder {DEFAULT_ENCODER}."


def obstacles(tagger: Tagger) -> list[str]:
    """The pipeline runs one transformer with one linear layer on top, and takes each word's best tag."""
    causes = {
        "its frozen encoder has a deeper head than transformers' single linear layer": tagger.architecture.layers == 0,
        "the pipeline cannot decode with a CRF": tagger.architecture.decoder == "crf",
        f"it is an ensemble of {len(tagger.networks)} networks": len(tagger.networks) > 1,
    }
    return [cause for cause, applies in causes.items() if applies]


def check(tagger: Tagger, as_teacher: bool = False) -> None:
    """Of a teacher, only the encoder has to fit."""
    if tagger.architecture.encoder == BILSTM:
        raise WeaktagError(f"{_CANNOT}: transformers has no class for the BiLSTM. {_OTHER_ENCODER}")
    if not tagger.pretrained.tokenizer.is_fast:
        raise WeaktagError(f"{_CANNOT}: its tokenizer does not tell where words lie in the text. {_OTHER_ENCODER}")
    _empty_classifier(tagger.pretrained.model.config)
    if not as_teacher and (causes := obstacles(tagger)):
        raise WeaktagError(
            f"{_CANNOT} as it is: {'; '.join(causes)}. "
            "With --format huggingface, a student that can be is distilled from it."
        )


def bio_entities(student: Tagger, text: Sentences) -> list[Span]:
    """What the pipeline makes of the tags `B-X` and `I-X`: an entity ends at a B, or where the type changes."""
    (prediction,) = student.predictions(text)
    path = prediction.emissions.argmax(1)
    kinds = (path + 1) // 2
    cuts = np.union1d(np.flatnonzero((path % 2 == 1) | (kinds != np.roll(kinds, 1))), text.bounds).tolist()
    return [Span(start, end, student.types[path[start] - 1][2:]) for start, end in pairwise(cuts) if path[start]]


@torch.no_grad()
def write(tagger: Tagger, folder: Path, bio: bool = False) -> None:
    """With `bio`, the tagger's types are B and I tags. Otherwise `I-` has the pipeline join a run, as weaktag does."""
    labels = ["O", *(name if bio else f"I-{name}" for name in tagger.types)]
    model, own = _classifier(tagger, labels), tagger.pretrained.tokenizer
    tokenizer, added = for_text(own, tagger.splitter)
    with quiet():
        if added:
            model.resize_token_embeddings(tokenizer.get_vocab_size(), mean_resizing=False)
            table = model.get_input_embeddings().weight
            table[-len(added) :] = table[torch.tensor(added)].mean(1)
        model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {
        # An encoder's own class would rebuild the tokenizer from its vocabulary, without the splitting.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
        "model_max_length": tagger.pretrained.most_pieces,
        "split_special_tokens": True,
        "pad_token": own.unk_token,
        **own.special_tokens_map,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=2), encoding="utf-8")
    (folder / "model.safetensors").chmod((folder / "config.json").stat().st_mode)


def _classifier(tagger: Tagger, labels: list[str]) -> Any:
    (network,) = tagger.networks
    assert isinstance(network, TunedNetwork)
    config = copy.deepcopy(network.encoder.config)
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: index for index, label in config.id2label.items()}
    model = _empty_classifier(config)
    setattr(model, model.base_model_prefix, copy.deepcopy(network.encoder))
    model.base_model.config = model.config  # So that a larger vocabulary is noted in one place.
    model.classifier = copy.deepcopy(network.output)
    tagger.head.add_bias(model.classifier, tagger.outside_bias)
    return model


def _empty_classifier(config: Any) -> Any:
    """transformers' token classifier for such an encoder, without weights."""
    from transformers import MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING, AutoModelForTokenClassification

    if type(config) in MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING:
        with torch.device("meta"):
            model = AutoModelForTokenClassification.from_config(copy.deepcopy(config)).eval()
        head = {name for name, _ in model.named_parameters() if not name.startswith(f"{model.base_model_prefix}.")}
        if head == {"classifier.weight", "classifier.bias"}:
            return model
    raise WeaktagError(
        f"{_CANNOT}: transformers has no token classifier with a single linear layer for {config.model_type} models. "
        f"{_OTHER_ENCODER}"
    )
