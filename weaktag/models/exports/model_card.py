"""The README of a Hugging Face folder: what the model finds, what it learnt from, how good it is and where it fails."""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from weaktag.models.digests import digest_of

CARD = "README.md"
_MARK = re.compile(r"<!-- weaktag (\w+) -->\n\Z")
_MARKDOWN = re.compile(r"[\\`*\[\]|#~$:@]|(?<![^\W_])_|_(?![^\W_])")
"""An underscore inside a word is no markup."""

Facts = Mapping[str, Any]


def write(folder: Path, encoder: str, types: Sequence[str], result: Facts | None, student: Facts | None) -> None:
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


def is_edited(folder: Path) -> bool:
    """Whether the folder has a card that is not as `write` left it."""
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
