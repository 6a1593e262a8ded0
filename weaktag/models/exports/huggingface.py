"""A folder that transformers' token-classification pipeline loads."""

import copy
import json
from pathlib import Path
from typing import Any

import torch

from weaktag.errors import WeaktagError
from weaktag.models.architecture import BILSTM, DEFAULT_ENCODER
from weaktag.models.exports.tokenizer import for_text
from weaktag.models.networks.pretrained import quiet
from weaktag.models.networks.tuned import TunedNetwork
from weaktag.models.structure.tags import OUTSIDE
from weaktag.models.tagger import Tagger

FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
_CANNOT = "The model cannot be written as a Hugging Face folder"


def check(tagger: Tagger) -> None:
    """The pipeline runs one transformer with one linear layer on top, and takes each word's best tag."""
    architecture, causes, fixes = tagger.architecture, [], []
    if architecture.encoder == BILSTM:
        causes.append("transformers has no class for the BiLSTM")
        fixes.append(f"--encoder {DEFAULT_ENCODER} --set layers=all")
    elif architecture.layers == 0:
        causes.append("its frozen encoder has a deeper head than transformers' single linear layer")
        fixes.append("--set layers=all")
    elif not tagger.pretrained.tokenizer.is_fast:
        causes.append("its tokenizer does not tell where words lie in the text")
        fixes.append(f"--encoder {DEFAULT_ENCODER}")
    if architecture.decoder == "crf":
        causes.append("the pipeline cannot decode with a CRF")
        fixes.append("--set decoder=softmax")
    if len(tagger.networks) > 1:
        causes.append(f"it is an ensemble of {len(tagger.networks)} networks")
        if isinstance(tagger.networks[0], TunedNetwork):  # Otherwise fine-tuning is enough: `auto` then gives one.
            fixes.insert(0, "--algorithm auto")
    if causes:
        quicker = " On a CPU, layers=4 is quicker." if architecture.layers == 0 and architecture.depth > 4 else ""
        raise WeaktagError(f"{_CANNOT}: {'; '.join(causes)}. For one that can, train with {' '.join(fixes)}.{quicker}")


@torch.no_grad()
def write(tagger: Tagger, folder: Path) -> None:
    model, own = _classifier(tagger), tagger.pretrained.tokenizer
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


def _classifier(tagger: Tagger) -> Any:
    from transformers import MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING, AutoModelForTokenClassification

    (network,) = tagger.networks
    assert isinstance(network, TunedNetwork)
    config = copy.deepcopy(network.encoder.config)
    # With `I-`, the pipeline joins a run of one type into one entity, as weaktag does.
    config.id2label = dict(enumerate(["O", *(f"I-{name}" for name in tagger.types)]))
    config.label2id = {label: index for index, label in config.id2label.items()}
    if type(config) in MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING:
        model = AutoModelForTokenClassification.from_config(config).eval()
        head = {name for name, _ in model.named_parameters() if not name.startswith(f"{model.base_model_prefix}.")}
        if head == {"classifier.weight", "classifier.bias"}:
            setattr(model, model.base_model_prefix, copy.deepcopy(network.encoder))
            model.base_model.config = model.config  # So that a larger vocabulary is noted in one place.
            model.classifier = copy.deepcopy(network.head)
            model.classifier.bias[OUTSIDE] += tagger.outside_bias
            return model
    raise WeaktagError(
        f"{_CANNOT}: transformers has no token classifier with a single linear layer for {config.model_type} models. "
        f"For one that can, train with --encoder {DEFAULT_ENCODER}."
    )
