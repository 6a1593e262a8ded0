"""The options that several commands share, as typed models.

A field is a flag on the command line, a keyword in Python, a key under `data:` in a sweep file and an entry in
`result.json`. A new option is one field. A model's docstring is its heading in `--help`, and `commands/options.py`
puts the models together for each command. This module imports nothing heavy, so that `--help` is quick.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, cast
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    model_validator,
)
from pydantic.fields import FieldInfo

from weaktag.datasets.in_memory import InMemory, Input, is_path, is_table, terms_input, texts_input
from weaktag.errors import unknown_name
from weaktag.validation import validated

if TYPE_CHECKING:
    from weaktag.datasets.files import ReadOptions

NONE = "none"
"""As `dev` or `test`: do without the one that a benchmark would bring."""
SOURCE_OPTIONS = "--dictionary, --pattern, --labels, --tagger or --source"


def option(default: Any, metavar: str | None, help: str, *flags: str) -> Any:
    """A field with its line in `--help`. `flags` replace the one made from its name. A default of `...` means none."""
    return Field(default, description=help, json_schema_extra={"metavar": metavar, "flags": list(flags)})


def flags(name: str, field: FieldInfo) -> list[str]:
    return cast(Any, field.json_schema_extra)["flags"] or [f"--{name.replace('_', '-')}"]


def _several(given: Any) -> list[Any]:
    if isinstance(given, Iterable) and not isinstance(given, str | Mapping) and not is_table(given):
        return list(given)
    return [] if given is None else [given]


def _names(given: Any) -> tuple[str, ...]:
    items = _several(given)
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise ValueError(f"{given!r:.60} is not a string or a path, nor a list of them.")
    return tuple(map(os.fspath, items))


def _pairs(given: Any) -> tuple[str, ...]:
    if isinstance(given, Mapping):
        return tuple(f"{key}={each}" for key, value in given.items() for each in _names(value))
    return _names(given)


def _inputs(given: Any, info: ValidationInfo) -> tuple[Input, ...]:
    """Paths or data in memory. A list of records, or of a dictionary's entries, is one source."""
    name, items = str(info.field_name), _several(given)
    if items and all(isinstance(item, Mapping) and (name == "labels" or _is_entry(item)) for item in items):
        items = [items]
    read = terms_input if name == "dictionary" else texts_input
    return tuple(read(f"{name} {number}" if len(items) > 1 else name, item) for number, item in enumerate(items, 1))


def _is_entry(item: Mapping[Any, Any]) -> bool:
    """As in `{"label": "LOC", "pattern": "Oslo"}`, where a whole dictionary has `{"LOC": ["Oslo"]}`."""
    return any(isinstance(key, str) and key.lower() in ("label", "type") for key in item)


def _guidelines(given: Any) -> Input:
    if isinstance(given, str | os.PathLike | InMemory):
        return texts_input("guidelines", given)
    return InMemory.of("guidelines", given)


def server_address(url: str, name: str = "--llm-url") -> str:
    """The base of an API. A run records it, so it may hold no password or key."""
    try:
        parts = urlsplit(url := url.strip())
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        is_address = False
    if not is_address:
        raise ValueError(f"{name} is no address. One starts with http:// or https://, as in http://localhost:11434/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError(f"{name} has a password or a query. Leave it out, and put the key in OPENAI_API_KEY.")
    return url.rstrip("/").removesuffix("/chat/completions")


def parse_settings(given: Any) -> Any:
    """`KEY=VALUE` strings as a mapping. Of two for one key, the later wins."""
    if not isinstance(given, list | tuple):
        return {} if given is None else given
    pairs = [str(pair).partition("=") for pair in given]
    for key, equals, value in pairs:
        if not equals or not key.strip():
            raise ValueError(f"--set {key}{equals}{value} is not KEY=VALUE. Write it without spaces: --set voters=3.")
    return {key.strip(): value.strip() for key, _, value in pairs}


def _place(given: Input) -> str:
    return os.path.realpath(os.path.expanduser(str(given)))  # noqa: PTH111 - Path raises for an unknown ~user


def _language(name: str) -> str:
    from weaktag.datasets.words import language_code

    return language_code(name)


def _repeatable(validator: Any, given: Any = str | list[str]) -> tuple[PlainValidator, PlainSerializer]:
    """One value or several. `result.json` has None, the one value or a list."""
    return (
        PlainValidator(validator, json_schema_input_type=given | None),
        PlainSerializer(lambda items: str(items[0]) if len(items) == 1 else list(map(str, items)) or None),
    )


TextInput = Annotated[
    Input,
    PlainValidator(lambda given, info: texts_input(info.field_name, given), json_schema_input_type=str),
    PlainSerializer(str),
]
"""A path, a benchmark's name, or data in memory."""
GuidelinesInput = Annotated[
    Input, PlainValidator(_guidelines, json_schema_input_type=str | dict[str, Any] | list[str]), PlainSerializer(str)
]
"""A path, or what such a file would hold."""
Name = Annotated[str, BeforeValidator(lambda given: os.fspath(given) if isinstance(given, os.PathLike) else given)]
"""A path or another name, kept as text: a `Path` would spoil the // of s3://."""
Inputs = Annotated[tuple[Input, ...], *_repeatable(_inputs)]
Names = Annotated[tuple[str, ...], *_repeatable(_names)]
Pairs = Annotated[tuple[str, ...], *_repeatable(_pairs, str | list[str] | dict[str, str | list[str]])]
"""`KEY=VALUE` strings, which Python and YAML may give as a mapping."""
Settings = Annotated[dict[str, Any], BeforeValidator(parse_settings)]
Column = int | str | None
Share = Annotated[float, Field(gt=0, le=1)]
Seed = Annotated[int, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
CountOrZero = Annotated[int, Field(ge=0)]


class Options(BaseModel):
    """Options"""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    ARGUMENTS: ClassVar[tuple[str, ...]] = ()
    """The fields that are given by position."""
    UNUSED: ClassVar[tuple[str, ...]] = ()
    """Inherited fields that a command has no use for. They keep their defaults."""

    @classmethod
    def of(cls, *arguments: Any, **keywords: Any) -> Self:
        """Check what a user gave. A mistake raises `WeaktagError`."""
        for name in sorted(keywords.keys() - cls.names()):
            raise unknown_name("option", name, cls.names())
        return validated(cls, dict(zip(cls.ARGUMENTS[: len(arguments)], arguments, strict=True)) | keywords)

    @classmethod
    def names(cls) -> list[str]:
        return [name for name in cls.model_fields if name not in cls.UNUSED]


class ReadingOptions(Options):
    """Reading the input"""

    format: str | None = option(None, "NAME", "The format, if the extension does not say.")
    word_column: Column = option(None, "COLUMN", "The words: a name, or a number from 1.")
    tag_column: Column = option(None, "COLUMN", "The labels: a name, a number, or none.")
    text_column: Column = option(None, "COLUMN", "The text in a table or in JSON.")
    utf16: bool = option(False, None, "Offsets count UTF-16 units, as JavaScript does.")
    record: Literal["line", "paragraph", "file"] | None = option(
        None, None, "What makes a record of plain text; a line by default."
    )
    language: Annotated[str, AfterValidator(_language)] | None = option(
        None, "CODE", "Whose rules end sentences, such as de. By default the script decides."
    )

    @property
    def reading(self) -> "ReadOptions":
        """The same, as the readers of files take it."""
        from weaktag.datasets.files import ReadOptions
        from weaktag.datasets.words import Splitter

        given = {name: getattr(self, name) for name in ReadingOptions.model_fields}
        return ReadOptions(splitter=Splitter(given.pop("language")), **given)


class LanguageModelOptions(Options):
    """A language model as the annotator"""

    LLM_SENTENCES: ClassVar[int | None] = 300
    """How many are asked about if the user does not say. None is all."""
    GUIDELINES_NEED_LLM: ClassVar[bool] = True

    llm: Annotated[str, Field(min_length=1)] | None = option(None, "MODEL", "The model's name on the server.")
    llm_url: Annotated[str, AfterValidator(server_address)] | None = option(
        None, "URL", "An OpenAI-compatible API, or else OPENAI_BASE_URL. The key is OPENAI_API_KEY."
    )
    guidelines: GuidelinesInput | None = option(None, "FILE", "YAML with a description of each type.")
    llm_sentences: Count | None = option(None, "N", "How many sentences to ask about: 300, or in `label` all.")

    @model_validator(mode="after")
    def _check_llm(self) -> Self:
        for name in ("llm_url", "llm_sentences", *["guidelines"] * self.GUIDELINES_NEED_LLM):
            if self.llm is None and getattr(self, name) is not None:
                raise ValueError(f"--{name.replace('_', '-')} is for a language model. Name one with --llm.")
        return self


class SourceOptions(LanguageModelOptions):
    """The sources of labels"""

    dictionary: Inputs = option((), "PATH", "term<TAB>type lines, or a folder with a TYPE.txt for each. Repeat it.")
    case: Literal["smart", "exact", "ignore"] = option("smart", None, "smart keeps the capitals of short terms.")
    type: str | None = option(None, "TYPE", "The type of every term, for a plain list.")
    dictionary_share: Share | None = option(None, "SHARE", "Use only this random share of the terms.")
    pattern: Pairs = option((), "TYPE=REGEX", "A regular expression. Repeat it.")
    labels: Inputs = option((), "FILE", "Another labelling of the same records. Repeat it.")
    tagger: Names = option((), "NAME", "A Hugging Face model, a spaCy pipeline or a weaktag run. Repeat it.")
    source: Names = option((), "NAME[=ARGUMENT]", "Your own source: an installed one, or module:Class. Repeat it.")
    map: Pairs = option((), "OLD=NEW", "Renames a type; MISC=O drops one. Repeat it.")
    trust: Names = option((), "SOURCE", "Its spans always win. Repeat it.")
    combine: Literal["estimate", "vote", "union"] = option("estimate", None, "How the sources' spans become one.")

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        for name in ("type", "dictionary_share"):
            if not self.dictionary and getattr(self, name) is not None:
                raise ValueError(f"--{name.replace('_', '-')} applies to a dictionary. Give one with --dictionary.")
        _ = self.patterns
        if self.mapped and not self.given:
            raise ValueError(f"--map renames the types of a source. Give one with {SOURCE_OPTIONS}.")
        for name in self.trust:
            if not any(name in (given, Path(given).name) for given in self.given):
                fix = f"The sources are {', '.join(self.given)}." if self.given else f"Give it with {SOURCE_OPTIONS}."
                raise ValueError(f"--trust {name} names no source. {fix}")
        return self

    @property
    def given(self) -> tuple[str, ...]:
        """Every source, as the user wrote it."""
        sources = (*self.dictionary, *self.pattern, *self.labels, *self.tagger, *_several(self.llm), *self.source)
        return tuple(map(str, sources))

    @property
    def files(self) -> list[Input]:
        """Everything that is read, which no output may touch."""
        arguments = (given.partition("=")[2] for given in self.source)
        return [*self.dictionary, *self.labels, *self.tagger, *filter(None, (*arguments, self.guidelines))]

    @property
    def patterns(self) -> dict[str, tuple[str, str]]:
        """For each `--pattern`, its type and its expression."""
        return {given: _pair("pattern", given, r"TYPE=REGEX, as in 'DOSE=\d+ ?mg'") for given in self.pattern}

    @property
    def mapped(self) -> dict[str, str]:
        """For each type that `--map` renames, its new name."""
        names: dict[str, str] = {}
        for old, new in (_pair("map", given, "OLD=NEW, as in PER=PERSON or MISC=O") for given in self.map):
            if names.setdefault(old, new.strip()) != new.strip():
                raise ValueError(f"--map gives the type {old} two names, {names[old]} and {new}. Keep one.")
        return names


def _pair(option: str, given: str, form: str) -> tuple[str, str]:
    name, _, value = given.partition("=")
    # An expression without its type may hold a = too, as in (?<=Dr )\w+.
    if not name.strip() or not value.strip() or "(?" in name:
        raise ValueError(f"--{option} {given} is not {form}.")
    return name.strip(), value


class LinkingOptions(Options):
    """The sources of labels"""

    id_threshold: Annotated[float, Field(ge=0, le=1)] | None = option(
        None, "P", "A span needs a higher score to get the nearest term's id: 0.5 by default, and 1 for terms alone."
    )


class AnnotatedOptions(Options):
    """Annotated text"""

    clean: TextInput | None = option(None, "FILE", "Fully annotated sentences to train on.")
    dev: TextInput | None = option(None, "FILE", "Annotated text to validate on, or none.")
    test: TextInput | None = option(None, "FILE", "Annotated text to score on, or none.")
    partial: bool = option(False, None, "The dev set lacks some entities.")
    partial_test: bool = option(False, None, "The test set lacks some entities.")
    gold_column: Column = option(None, "COLUMN", "The tags of these files.")


class SimulationOptions(Options):
    """Experiments on a benchmark"""

    gold_terms: Count | None = option(None, "N", "Make a dictionary of each type's N most frequent gold strings.")
    gold_share: Share | None = option(None, "SHARE", "Make a dictionary of this random share of the gold strings.")
    clean_sentences: CountOrZero | None = option(
        None, "N", "Train on N other sentences with their gold labels too, and never on the dev set."
    )
    clean_only: bool = option(False, None, "Train on those, or on --clean, alone: ignore the text's labels.")
    text_sentences: Count | None = option(None, "N", "Use a sample of N sentences of the text.")
    dev_sentences: Count | None = option(None, "N", "Score on a sample of N validation sentences.")

    @property
    def gold_dictionary(self) -> bool:
        return bool(self.gold_terms or self.gold_share)


class DataOptions(ReadingOptions, AnnotatedOptions, SimulationOptions, SourceOptions):
    """Options"""

    ARGUMENTS: ClassVar[tuple[str, ...]] = ("input",)

    input: TextInput = option(..., "INPUT", "A file, a folder, a benchmark's name, or - for standard input.")
    more_inputs: Names = option((), "MORE", "Further files or folders, which are read like INPUT.")
    keep_share: Share | None = option(None, "RHO", "Keep only this random share of a complete corpus's entities.")

    @model_validator(mode="before")
    @classmethod
    def _take_list_of_files(cls, given: Any) -> Any:
        """A list is text, unless all of its items name files."""
        files = given.get("input") if isinstance(given, dict) else None
        if isinstance(files, list | tuple) and files and all(map(is_path, files)):
            return given | {"input": files[0], "more_inputs": [*files[1:], *_names(given.get("more_inputs"))]}
        return given

    @model_validator(mode="after")
    def _check_inputs(self) -> Self:
        if not self.more_inputs:
            return self
        if self.keep_share or self.gold_dictionary or self.clean_sentences:
            raise ValueError("Weak labels are simulated from one annotated input. Give one file, or one folder.")
        for name, scored in (("dev", self.dev), ("test", self.test)):
            if scored and _place(scored) in map(_place, self.inputs):
                raise ValueError(f"{scored} is both an input and the {name} set. Leave it out of the inputs.")
        return self

    @model_validator(mode="after")
    def _check_simulation(self) -> Self:
        if self.clean and self.clean_sentences is not None:
            raise ValueError("--clean and --clean-sentences both give the clean sentences. Keep one.")
        if self.clean_only and not (self.clean_sentences or self.clean):
            raise ValueError("--clean-only has nothing to train on. Give --clean, or --clean-sentences above 0.")
        if self.keep_share and self.gold_dictionary:
            raise ValueError(
                "--keep-share keeps gold labels, and a dictionary of gold strings replaces them. Keep one."
            )
        return self

    @property
    def inputs(self) -> list[Input]:
        """Each of them once."""
        return list({_place(given): given for given in (self.input, *self.more_inputs)}.values())

    @property
    def clean_is_input(self) -> bool:
        """As in `train --clean FILE`, with nothing else to learn from."""
        return self.inputs == [self.clean] and not self.given

    @property
    def name(self) -> str:
        """The input's, without its folders."""
        return Path(str(self.input)).name + (f" and {len(self.inputs) - 1} more" if self.inputs[1:] else "")

    @property
    def files(self) -> list[Input]:
        annotated = (given for given in (self.dev, self.test, self.clean) if given and str(given).lower() != NONE)
        return [*self.inputs, *super().files, *annotated]

    def as_json(self) -> dict[str, Any]:
        """The data's options alone, as `result.json` has them and `DataOptions.of` takes them."""
        return self.model_dump(include=set(DataOptions.model_fields))


class TrainingOptions(Options):
    """Training"""

    algorithm: str | None = option(None, "NAME", "auto, cupul, simple, kfold-soft, ..., or module:Class.")
    encoder: Name | None = option(None, "NAME", "A model hub name, a folder, or bilstm.")
    settings: Settings = option({}, "KEY=VALUE", "A setting of the algorithm, such as layers=all. Repeat it.", "--set")
    seed: Seed = option(0, "N", "Decides every random choice.")
    runner: Literal["auto", "ray", "local"] = option("auto", None, "auto uses Ray with a cluster or several GPUs.")
    gpus_per_fit: float | None = option(None, "SHARE", "On Ray, 0.25 puts four fits on a GPU.")
    cpus_per_fit: int | None = option(None, "N", "Each fit's number of threads.")

    @model_validator(mode="after")
    def _add_encoder_to_settings(self) -> Self:
        """The encoder is a setting with an option of its own."""
        if self.encoder is not None:
            if str(self.settings.get("encoder", self.encoder)) != self.encoder:
                other = self.settings["encoder"]
                raise ValueError(f"--encoder is {self.encoder} but --set encoder is {other}. Give one of them.")
            self.settings["encoder"] = self.encoder
        return self
