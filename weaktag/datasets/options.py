"""What a user says about the data of a run, as typed values.

The command line builds them from its flags. Python's keywords, a sweep file's `data:` and `result.json` have the
same options side by side: `sources_of` and `Sources.flat` translate.
"""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from weaktag.datasets import benchmarks
from weaktag.datasets.formats.source import ReadOptions
from weaktag.datasets.words import Splitter
from weaktag.errors import WeaktagError, unknown_name

NONE = "none"
"""As `dev` or `test`: do without the one that a benchmark would bring."""


@dataclass(frozen=True)
class Matching:
    """The dictionaries that label the text, and how their terms match."""

    dictionary: Sequence[str] = ()
    case: str = "smart"
    type: str | None = None
    dictionary_share: float | None = None

    def __post_init__(self) -> None:
        for name in ("type", "dictionary_share"):
            if not self.dictionary and getattr(self, name) is not None:
                raise WeaktagError(f"--{name.replace('_', '-')} applies to a dictionary. Give one with --dictionary.")
        check_share("dictionary_share", self.dictionary_share)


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
        return [self.input, *self.matching.dictionary, *(name for name in scored if name and name.lower() != NONE)]

    def flat(self) -> dict[str, Any]:
        """The keywords from which `sources_of` builds this value again."""
        paths = list(self.matching.dictionary)
        values = asdict(self.reading) | asdict(self.matching) | asdict(self.scoring)
        values |= {"keep_share": self.keep_share, "dictionary": paths[0] if len(paths) == 1 else paths or None}
        values["language"] = self.reading.splitter.language
        return {"input": self.input, **{name: values[name] for name in DATA_OPTIONS}}


# `partial` speaks of the dev set here: the words outside the training text's spans are unknown anyway.
_KEYS = {
    Matching: fields(Matching),
    Scoring: fields(Scoring),
    ReadOptions: tuple(option for option in fields(ReadOptions) if option.name not in ("partial", "splitter")),
}
DATA_OPTIONS: dict[str, tuple[Any, Any]] = {
    **{option.name: (option.type, option.default) for options in _KEYS.values() for option in options},
    "dictionary": (str | list[str] | None, None),
    "language": (str | None, None),
    "keep_share": (float | None, None),
}
"""The type and the default of each keyword of `sources_of`, in the form that `pydantic.create_model` takes."""


def sources_of(input: str | Path, **options: Any) -> Sources:
    """From the keywords in `DATA_OPTIONS`. `dictionary` is a path or a list of paths."""
    for name in sorted(options.keys() - DATA_OPTIONS.keys()):
        raise unknown_name("option", name, DATA_OPTIONS)
    values = {name: os.fspath(value) if isinstance(value, Path) else value for name, value in options.items()}
    paths = values.get("dictionary")
    values["dictionary"] = () if paths is None else (paths,) if isinstance(paths, str) else tuple(map(os.fspath, paths))

    def part(kind: type) -> Any:
        return kind(**{option.name: values[option.name] for option in _KEYS[kind] if option.name in values})

    reading = replace(part(ReadOptions), splitter=Splitter.of(values.get("language")))
    return Sources(os.fspath(input), reading, part(Matching), part(Scoring), options.get("keep_share"))


def check_share(name: str, share: float | None) -> None:
    if share is not None and not 0 < share <= 1:
        raise WeaktagError(f"--{name.replace('_', '-')} is {share:g}. Give a share above 0 and at most 1.")
