"""The dialects that weaktag reads: how real tools write a record, a span and a language model's reply.

To read another tool's files, add a row to one of the three tables, and an example to test_dialects.py. The first row
that fits is used. A cell lists its names with spaces between them, and a name with dots is a path into nested objects.
Names match whatever their letter case, underscores and hyphens, so `start_offset` is also `startOffset`.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from weaktag.datasets.formats.delimited import plain_name
from weaktag.datasets.formats.input_file import Unit


class RecordShape(NamedTuple):
    tools: str
    spans: str = ""
    """The field with a list of spans, or with a list for each type."""
    tags: str = ""
    """The field with a tag for each word."""
    words: str = ""
    """The list of words that a record must have to be of this shape."""
    span_field: str = ""
    """A field that its spans must have."""
    units: tuple[Unit, ...] = (Unit.CHARACTERS,)
    """What the offsets count if the record lists its words: the first of these that fits them."""


class SpanShape(NamedTuple):
    """An object is of this shape if it has a `label`, and the field `needs` if there is one."""

    tools: str
    label: str
    quote: str = "text entity mention entity_text entity_value span span_text surface word name value"
    start: str = "start start_offset start_char char_start begin begin_offset start_position"
    end: str = "end end_offset end_char char_end end_position"
    score: str = "score confidence"
    needs: str = ""
    aligned: bool = False
    """The tool computed the offsets and may spell the quotation otherwise, so that serves only where there are none."""
    pieces: bool = False
    """Each object is a word or a part of one, and its label is a tag such as B-PER."""


class Envelope(NamedTuple):
    tools: str
    reply: str
    """Where the reply, or the next envelope, is. `*` stands for each item of a list."""


TEXT_FIELDS = "text data content sentence abstract body input"
WORD_FIELDS = "tokens words tokenized_text"
ID_FIELDS = "custom_id record_id id key document_id"
"""What pairs a reply with its text. A batch API's own `id` is not the caller's, so `custom_id` comes first."""

RECORDS = (
    RecordShape("weaktag, Prodigy, spacy-llm", spans="spans"),
    RecordShape("GLiNER", spans="ner", words="tokenized_text", units=(Unit.WORDS_WITH_END,)),
    RecordShape("SpERT", spans="entities", words="tokens", span_field="type", units=(Unit.CHARACTERS, Unit.WORDS)),
    RecordShape("OneIE", spans="entity_mentions", words="tokens", units=(Unit.WORDS,)),
    RecordShape("doccano, Label Studio's JSON-MIN", spans="label labels entities annotations"),
    RecordShape("spaCy", spans="ents annotations.entities label.entities labels.entities"),
    RecordShape("GLiNER2's training data", spans="output.entities"),
    RecordShape("LangExtract", spans="extractions"),
    RecordShape("Hugging Face's data sets", spans="ner", tags="ner_tags ner tags labels label"),
)

SPANS = (
    SpanShape(
        "LangExtract",
        label="extraction_class",
        quote="extraction_text",
        start="char_interval.start_pos",
        end="char_interval.end_pos",
        aligned=True,
    ),
    SpanShape("transformers' pipeline", label="entity_group", quote="word text", aligned=True),
    SpanShape(
        "transformers' pipeline, not aggregated", label="entity", needs="word", quote="word", aligned=True, pieces=True
    ),
    SpanShape(
        "weaktag, spaCy, Prodigy, doccano, Label Studio, GLiNER, Stanza, Presidio, Comprehend, language models",
        label="label labels type entity_type entity_label tag category class",
    ),
    SpanShape("NeMo Guardrails' GLiNER server", label="suggested_label", quote="value"),
    SpanShape("Rasa", label="entity", quote="text mention value", aligned=True),
)

NOT_ENTITIES = {
    "answer": ("reject", "ignore"),  # Prodigy
    "is_entity": (False, "false", "False"),  # spacy-llm
    **dict.fromkeys(("label", "type"), ("==NONE==", "None", "NONE", "none")),  # spacy-llm, language models
}
"""The values by which a span says that it is none."""

SPAN_IDS = ("id", "kb_id")
"""Only a string counts: doccano numbers its annotations under `id`."""

ENVELOPES = (
    Envelope("OpenAI's and Mistral's batches", "response.body"),
    Envelope("Anthropic's batches", "result.message"),
    Envelope("Bedrock's batches", "model_output"),
    Envelope("OpenAI's chat completions", "choices.0.message choices.0.text"),
    Envelope("OpenAI's responses", "output.*.arguments output.*.content.*.text"),
    Envelope("Gemini", "candidates.0.content.parts.*.function_call.args candidates.0.content.parts.*.text"),
    Envelope("Bedrock's Converse", "output.message"),
    Envelope("a message that calls a tool", "tool_calls.*.function.arguments content.*.input content.*.tool_use.input"),
    Envelope("Anthropic's messages, Cohere", "content.*.text"),
    Envelope("Gemini's batches, Ollama, a user's script", "response answer output completion message content"),
)

WORD_COLUMNS = "word words token tokens form text"
TAG_COLUMNS = "tag tags label labels ner ne ner_tag ner_tags entity bio iob gold"
SENTENCE_COLUMNS = "sentence sentence_id sent_id sentence_idx"
"""The headers of a table with a word on each row."""


@lru_cache(maxsize=256)
def plain_names(names: str) -> tuple[str, ...]:
    return tuple(map(plain_name, names.split()))


LABEL_FIELDS = " ".join(f"{shape.spans} {shape.tags}" for shape in RECORDS)


@lru_cache(maxsize=4096)  # The objects of a file mostly have the same keys.
def keys_named(keys: tuple[str, ...], names: str) -> tuple[str, ...]:
    """Those of the keys that have one of the names, in the order of the names. A path is kept if its first step is."""
    spelt = {plain_name(key): key for key in sorted(keys, key=len, reverse=True)}
    paths = (name.partition(".") for name in names.split())
    return tuple(spelt[plain_name(first)] + dot + rest for first, dot, rest in paths if plain_name(first) in spelt)


def key_of(row: Mapping[str, Any], names: str, kind: type = object) -> str | None:
    """The first field with one of the names that has a value of that kind. Null is no value."""
    for key in keys_named(tuple(row), names):
        if (value := row[key] if key in row else at_path(row, key)) is not None and isinstance(value, kind):
            return key
    return None


def column_of(header: Sequence[str], names: str) -> int | None:
    """The place of the first column with one of the names."""
    plain = [plain_name(cell[:100]) for cell in header]
    return next((plain.index(name) for name in plain_names(names) if name in plain), None)


def column_index(choice: int | str, header: Sequence[str], width: int) -> int | None:
    """The column that the user means by a name, in any letter case, or by a number from 1."""
    wanted = str(choice).strip().lower()
    lowered = [name.strip().lower() for name in header]
    if wanted in lowered:
        return lowered.index(wanted)
    if wanted.isdecimal():
        return int(wanted) - 1 if 1 <= int(wanted) <= width else None
    return column_of(header, column_name(choice))


def column_name(choice: int | str | None) -> str:
    """The user's choice of a column, spelt as the tables here list names. Empty if it is a number, or there is none."""
    return "" if choice is None or str(choice).isdecimal() else plain_name(str(choice))


def at_path(value: Any, path: str) -> Any:
    """What a field's name or a path such as `responses.0.value` leads to, or None. A `*` gives a list of all such."""
    if isinstance(value, dict) and path in value:
        return value[path]
    step, _, rest = path.partition(".")
    if isinstance(value, dict):
        found = next((value[key] for key in keys_named(tuple(value), step.replace(" ", "")) if key in value), None)
    elif isinstance(value, list) and step == "*":
        return [part for item in value if (part := at_path(item, rest)) is not None] or None
    elif isinstance(value, list) and step.isdecimal() and len(step) < 9 and int(step) < len(value):
        found = value[int(step)]
    else:
        return None
    return at_path(found, rest) if rest else found


class SpanKeys(NamedTuple):
    """Where one object has the parts of a span."""

    shape: SpanShape
    labels: tuple[str, ...]
    quote: str | None
    start: str | None
    end: str | None
    score: str | None


@lru_cache(maxsize=256)
def span_keys(keys: tuple[str, ...]) -> SpanKeys | None:
    """How to read an object with these keys as a span. None if it has no field for a type."""
    for shape in SPANS:
        if (labels := keys_named(keys, shape.label)) and (not shape.needs or keys_named(keys, shape.needs)):
            parts = (shape.quote, shape.start, shape.end, shape.score)
            return SpanKeys(shape, labels, *(next(iter(keys_named(keys, names)), None) for names in parts))
    return None


def id_key(value: Any) -> str:
    """The same for `7`, `"7"`, and the `7.0` that pandas writes in a column with gaps."""
    whole, _, decimals = (key := str(value).strip()).partition(".")
    return whole if whole.isdecimal() and decimals == "0" else key
