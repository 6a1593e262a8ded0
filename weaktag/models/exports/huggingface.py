"""A folder that transformers' token-classification pipeline loads, with its model card."""

import copy
import html
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from weaktag.datasets.corpus import Sentences
from weaktag.datasets.spans import Span
from weaktag.errors import WeaktagError
from weaktag.models.architecture import BILSTM, DEFAULT_ENCODER
from weaktag.models.digests import digest_of
from weaktag.models.exports.tokenizer import for_text
from weaktag.models.networks.pretrained import quiet
from weaktag.models.networks.transformer import TunedNetwork
from weaktag.models.tagger import Tagger

FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
_CANNOT = "The model cannot be written as a Hugging Face folder"
_OTHER_ENCODER = f"For one that can, train with --encoder {DEFAULT_ENCODER}."
CARD = "README.md"
_MARK = re.compile(r"<!-- weaktag (\w+) -->\n\Z")
_MARKDOWN = re.compile(r"[\\`*\[\]|#~$:@]|(?<![^\W_])_|_(?![^\W_])")
"""An underscore inside a word is no markup."""

Facts = Mapping[str, Any]


def obstacles(tagger: Tagger) -> list[str]:
    """The pipeline runs one transformer with one linear layer on top, and takes each word's best tag."""
    causes = {
        "its frozen encoder has a deeper head than transformers' single linear layer": tagger.architecture.layers == 0,
        "the pipeline cannot decode with a CRF": tagger.architecture.decoder == "crf",
        "the pipeline cannot rule out illegal sequences of tags": tagger.architecture.decoder == "bioes",
        "the pipeline scores words, and not spans": tagger.architecture.decoder == "spans",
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
    tagger.head.add_bias(model.classifier, tagger.description.outside_bias)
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


def write_card(folder: Path, encoder: str, types: Sequence[str], result: Facts | None, student: Facts | None) -> None:
    """`result` is the run's `result.json`, and `student` the report of a distillation. No full path is published."""
    from huggingface_hub import ModelCard, ModelCardData

    local = Path(encoder).is_absolute()
    data = ModelCardData(
        library_name="transformers",
        pipeline_tag="token-classification",
        base_model=None if local else encoder,
        tags=["weaktag"],
    )
    body = "\n\n".join(_paragraphs(Path(encoder).name if local else encoder, types, result, student))
    card = ModelCard(f"---\n{data}\n---\n\n{body}\n\n")
    card.text += f"<!-- weaktag {digest_of(card.content)} -->\n"
    card.save(folder / CARD)


def card_is_edited(folder: Path) -> bool:
    """Whether the folder has a card that is not as `write_card` left it."""
    if not (folder / CARD).is_file():
        return False
    text = (folder / CARD).read_text(encoding="utf-8", errors="replace")
    return not (mark := _MARK.search(text)) or mark[1] != digest_of(text[: mark.start()])


def _as_text(name: str) -> str:
    """Markdown that shows a user's name as it is, with control characters spelt out."""
    visible = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in name)
    return html.escape(_MARKDOWN.sub(r"\\\g<0>", visible), quote=False)


def _paragraphs(encoder: str, types: Sequence[str], result: Facts | None, student: Facts | None) -> Iterator[str]:
    yield f"# A tagger of {', '.join(map(_as_text, types))}"
    yield f"weaktag trained this named-entity tagger from the encoder {_as_text(encoder)}."
    yield (
        "```python\nfrom transformers import pipeline\n\n"
        'ner = pipeline("token-classification", "THIS_FOLDER", aggregation_strategy="first")\n```'
    )
    yield "## Data"
    yield _data(result) if result else "The run's `result.json` was not beside the model, so its data is not known."
    if student:
        words = student["words"]
        yield (
            f"This model is a student with {student['layers']} layers. The run's tagger labelled {words['given']:,} "
            f"words for it. With variations of them, it was trained on {words['trained_on']:,}."
        )
    yield "## Scores"
    if student and student["agreement"] is not None:
        yield (
            f"Its F1 against the run's tagger is {100 * student['agreement']:.1f}, on {student['held_out']['words']:,} "
            f"held-out words with {student['held_out']['entities']:,} entities. That is agreement, not accuracy."
        )
    yield from _scores(result, distilled=student is not None)
    yield "## Limits"
    neighbours = "" if student else "\n- It has no B tags, so two neighbours of one type come out as one entity."
    yield (
        "- It shares the gaps and mistakes of its training labels, and knows only the kind of text that it has seen.\n"
        "- Give it one sentence at a time. Only a word's first piece is trained, so aggregate with `first`.\n"
        f"- Entities are flat: no nesting, and no gaps.{neighbours}\n"
        "- The pipeline's scores are not calibrated, and are higher than the chance that an entity is right.\n"
        "- The licences of the encoder and of the training data apply."
    )


def _data(result: Facts) -> str:
    data, labels = result["data"], result.get("labels") or {}
    train, sources = data["train"], [_as_text(Path(source["name"]).name) for source in labels.get("sources", ())]
    said = (
        f"The algorithm `{result['algorithm']}` learnt from {train['sentences']:,} sentences ({train['words']:,} "
        f"words) with {train['entities']:,} labelled entities{' from ' * bool(sources)}{', '.join(sources)}."
    )
    if labels.get("coverage") is not None:
        said += f" They cover an estimated {labels['coverage']:.0%} of the entities' words."
    if clean := data.get("clean") or (result["trained_on_dev"] and data["dev"]):
        said += f" It was also given {clean['sentences']:,} fully annotated sentences."
    return said


def _scores(result: Facts | None, distilled: bool) -> Iterator[str]:
    scores, seen = (result["scores"], result.get("seen_in_training", ())) if result else ({}, ())
    split = next((name for name in ("test", "dev") if "strict" in scores.get(name, ()) and name not in seen), None)
    if split is None:
        yield "It has not been scored on annotated text."
        return
    whose = "the run's tagger, not of this student," if distilled else "this model in weaktag"
    yield f"Strict scores of {whose} on the run's {split} set:"
    rows = [
        f"| {_as_text(name)} | {100 * each['precision']:.1f} | {100 * each['recall']:.1f} | {100 * each['f1']:.1f} |"
        for name, each in (*scores[split]["types"].items(), ("All", scores[split]["strict"]))
    ]
    yield "\n".join(["| Type | Precision | Recall | F1 |", "|---|---|---|---|", *rows])
