"""What a user says about the data of a run, as typed values.

The command line builds them from its flags. Python's keywords, a sweep file's `data:` and `result.json` have the
same options side by side: `sources_of` and `Sources.flat` translate.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypedDict

from weaktag.datasets import benchmarks
from weaktag.datasets.formats.input_file import ReadOptions
from weaktag.datasets.in_memory import Terms, Texts, is_table, term_source, text_source
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError, check_argument, unknown_name

NONE = "none"
"""As `dev` or `test`: do without the one that a benchmark would bring."""
METHODS = ("estimate", "vote", "union")
SOURCE_OPTIONS = "--dictionary, --pattern, --labels or --tagger"
_REPEATED = ("dictionary", "pattern", "labels", "tagger", "map", "trust")
_PAIRED = ("pattern", "map")


@dataclass(frozen=True)
class Matching:
    """The sources that label the text, how their terms match, and how they are combined."""

    dictionary: Sequence[str] = ()
    case: str = "smart"
    type: str | None = None
    dictionary_share: float | None = None
    pattern: Sequence[str] = ()
    labels: Sequence[str] = ()
    tagger: Sequence[str] = ()
    map: Sequence[str] = ()
    trust: Sequence[str] = ()
    combine: str = METHODS[0]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Matching":
        """From those of `options` that are its fields. One that can be repeated may be None, a value or several."""
        given: dict[str, Any] = {it.name: options[it.name] for it in fields(cls) if it.name in options}
        given |= {name: _repeated(name, options.get(name)) for name in _REPEATED}
        return cls(**given)

    def __post_init__(self) -> None:
        for name in ("type", "dictionary_share"):
            if not self.dictionary and getattr(self, name) is not None:
                raise WeaktagError(f"--{name.replace('_', '-')} applies to a dictionary. Give one with --dictionary.")
        check_share("dictionary_share", self.dictionary_share)
        if self.combine not in METHODS:
            raise unknown_name("--combine", self.combine, METHODS)
        for given in self.pattern:
            _pair("pattern", given, r"TYPE=REGEX, as in 'DOSE=\d+ ?mg'")
        if self.mapped and not self.given:
            raise WeaktagError(f"--map renames the types of a source. Give one with {SOURCE_OPTIONS}.")
        for name in self.trust:
            if not any(name in (given, Path(given).name) for given in self.given):
                sources = (
                    f"The sources are {', '.join(self.given)}." if self.given else f"Give it with {SOURCE_OPTIONS}."
                )
                raise WeaktagError(f"--trust {name} names no source. {sources}")

    @property
    def given(self) -> tuple[str, ...]:
        """Every source, as the user wrote it."""
        return (*self.dictionary, *self.pattern, *self.labels, *self.tagger)

    @property
    def files(self) -> list[str]:
        return [*self.dictionary, *self.labels, *self.tagger]

    @property
    def patterns(self) -> dict[str, tuple[str, str]]:
        """For each `--pattern`, its type and its expression."""
        return {given: _pair("pattern", given, "TYPE=REGEX") for given in self.pattern}

    @property
    def mapped(self) -> dict[str, str]:
        names: dict[str, str] = {}
        for old, new in (_pair("map", given, "OLD=NEW, as in PER=PERSON or MISC=O") for given in self.map):
            if names.setdefault(old, new.strip()) != new.strip():
                raise WeaktagError(f"--map gives the type {old} two names, {names[old]} and {new}. Keep one.")
        return names


def _pair(option: str, given: str, form: str) -> tuple[str, str]:
    name, _, value = given.partition("=")
    # An expression without its type may hold a = too, as in (?<=Dr )\w+.
    if not name.strip() or not value.strip() or "(?" in name:
        raise WeaktagError(f"--{option} {given} is not {form}.")
    return name.strip(), value


@dataclass(frozen=True)
class Scoring:
    """The annotated text: `dev` and `test` are scored, and `clean` is trained on."""

    dev: str | None = None
    test: str | None = None
    partial: bool = False
    partial_test: bool = False
    gold_column: int | str | None = None
    clean: str | None = None


@dataclass(frozen=True)
class Sources:
    """Where a run's data is, and how to read and label it."""

    input: str
    reading: ReadOptions = field(default_factory=ReadOptions)
    matching: Matching = field(default_factory=Matching)
    scoring: Scoring = field(default_factory=Scoring)
    keep_share: float | None = None

    @property
    def name(self) -> str:
        return self.input if benchmarks.find(self.input) else Path(self.input).name

    @property
    def files(self) -> list[str]:
        """Everything that is read, which no output may touch."""
        scored = (self.scoring.dev, self.scoring.test, self.scoring.clean)
        return [self.input, *self.matching.files, *(name for name in scored if name and name.lower() != NONE)]

    def flat(self) -> dict[str, Any]:
        """The keywords from which `sources_of` builds this value again."""
        values = asdict(self.reading) | asdict(self.matching) | asdict(self.scoring)
        values |= {
            name: values[name][0] if len(values[name]) == 1 else list(values[name]) or None for name in _REPEATED
        }
        values |= {"keep_share": self.keep_share, "language": self.reading.splitter.language}
        return {"input": self.input, **{name: values[name] for name in DATA_OPTIONS}}


# `partial` speaks of the dev set here: the words outside the training text's spans are unknown anyway.
_KEYS = {
    Matching: fields(Matching),
    Scoring: fields(Scoring),
    ReadOptions: tuple(option for option in fields(ReadOptions) if option.name not in ("partial", "splitter", "texts")),
}
DATA_OPTIONS: dict[str, tuple[Any, Any]] = {
    **{option.name: (option.type, option.default) for options in _KEYS.values() for option in options},
    **dict.fromkeys(_REPEATED, (str | list[str] | None, None)),
    **dict.fromkeys(_PAIRED, (str | list[str] | dict[str, str | list[str]] | None, None)),
    "language": (str | None, None),
    "keep_share": (float | None, None),
}
"""The type and the default of each keyword of `sources_of`, in the form that `pydantic.create_model` takes."""


class ReadKeywords(TypedDict, total=False):
    format: str | None
    word_column: int | str | None
    tag_column: int | str | None
    text_column: int | str | None
    utf16: bool
    record: str | None
    language: str | None


class LabelKeywords(ReadKeywords, total=False):
    dictionary: Terms | Iterable[Terms] | None
    pattern: str | Iterable[str] | Mapping[str, str | Iterable[str]] | None
    labels: Texts | None
    tagger: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
    map: str | Iterable[str] | Mapping[str, str] | None
    trust: str | Iterable[str] | None
    combine: str
    case: str
    type: str | None
    clean: Texts | None


class DataKeywords(LabelKeywords, total=False):
    """`DATA_OPTIONS`, as Python callers may give them."""

    dev: Texts | None
    test: Texts | None
    partial: bool
    partial_test: bool
    gold_column: int | str | None
    keep_share: float | None
    dictionary_share: float | None


def check_keywords(options: Mapping[str, Any], known: type) -> None:
    for name in sorted(options.keys() - known.__annotations__.keys()):
        raise unknown_name("option", name, known.__annotations__)


def sources_of(input: Texts, **options: Any) -> Sources:
    """From the keywords in `DATA_OPTIONS`. An option that can be repeated is one value or a list.

    `pattern` and `map` may also be mappings, such as `{"MISC": "O"}`.
    """
    check_keywords(options, DataKeywords)
    values = dict(options)
    for name, value in options.items():
        if name in ("dev", "test", "clean") and value is not None:
            values[name] = text_source(name, value)
        elif name not in _REPEATED and (value is not None or name in ("case", "combine")):
            check_argument(name, value, DATA_OPTIONS[name][0])

    def part(kind: type) -> Any:
        return kind(**{option.name: values[option.name] for option in _KEYS[kind] if option.name in values})

    reading = replace(part(ReadOptions), splitter=Splitter.of(values.get("language")))
    return Sources(text_source("input", input), reading, Matching.of(values), part(Scoring), options.get("keep_share"))


def _repeated(name: str, given: Any) -> tuple[str, ...]:
    if isinstance(given, Mapping) and name in _PAIRED:
        return tuple(f"{key}={each}" for key, value in given.items() for each in _repeated(name, value))
    several = isinstance(given, Iterable) and not isinstance(given, str | Mapping) and not is_table(given)
    items = [] if given is None else list(given) if several else [given]
    if name in ("dictionary", "labels"):
        if name == "labels" and items and all(isinstance(item, Mapping) for item in items):
            items = [items]  # The records of one source.
        read = term_source if name == "dictionary" else text_source
        return tuple(read(f"{name} {at}" if len(items) > 1 else name, item) for at, item in enumerate(items, 1))
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise WeaktagError(f"{name} is {given!r:.60}. Give a string or a path, or a list of them.")
    return tuple(map(os.fspath, items))


def check_share(name: str, share: float | None) -> None:
    if share is not None and not 0 < share <= 1:
        raise WeaktagError(f"--{name.replace('_', '-')} is {share:g}. Give a share above 0 and at most 1.")
