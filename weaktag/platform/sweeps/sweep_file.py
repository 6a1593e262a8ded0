"""The keys of a sweep file, and loading one so that a refusal names its line.

`SweepFile.model_json_schema()` is the JSON Schema for editors.
"""

import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    field_validator,
    model_validator,
)

from weaktag.errors import OptionError, WeaktagError, unknown_name
from weaktag.options import NONE, Count, CountOrZero, DataOptions, Share
from weaktag.validation import validated
from weaktag.yaml_files import read_yaml

MAX_TRIALS = 2000
AMOUNTS = ("keep_share", "dictionary_share", "gold_share", "gold_terms", "clean_sentences", "llm_sentences")


def _by_type(wanted: str) -> Discriminator:
    """Chooses a union's member by the type of the value, so that a mistake gives one error and not one for each."""
    message = f"It should be {wanted}"
    return Discriminator(lambda value: type(value).__name__, custom_error_type="wanted", custom_error_message=message)


def _short_for(key: str, model: Any) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, dict) else {key: value}, str | model)


def _one_or_more(item: Any) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, list) else [value], item | list[item])


def _not_empty(values: list[Any]) -> list[Any]:
    if not values:
        raise ValueError("The list is empty. Give values, such as [3, 5].")
    return values


def _seeds(given: Any) -> list[int]:
    seeds = list(range(min(given, 101))) if type(given) is int else given
    are_seeds = isinstance(seeds, list) and all(type(seed) is int and seed >= 0 for seed in seeds)
    if not are_seeds or not 0 < len(set(seeds)) == len(seeds) <= 100:
        raise ValueError("seeds must be a count from 1 to 100, or a list of different ones, as [0, 1].")
    return seeds


def _folder_name(name: str) -> str:
    if Path(name).name != name or name in ("", ".."):
        raise ValueError(f"name becomes a folder's name, so it cannot be {name!r}.")
    return name


Number = Annotated[float, Field(strict=False, allow_inf_nan=False)]  # YAML reads 1e-5 as text.
Values = Annotated[list[Any], AfterValidator(_not_empty)]
Shares = Annotated[list[Share | None], _one_or_more(Share)]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known(cls, given: Any) -> Any:
        """A misspelt key gets the nearest names, and a key with nothing after it counts as left out."""
        if not isinstance(given, dict):
            return given
        for key in (key for key in given if key not in cls.model_fields):
            # A ValueError would stand at the whole mapping, and not on the key's line.
            cause = {"error": ValueError(str(unknown_name("key", key, cls.model_fields)))}
            mistake: Any = {"type": "value_error", "loc": (key,), "input": given[key], "ctx": cause}
            raise ValidationError.from_exception_data(cls.__name__, [mistake])
        return {key: value for key, value in given.items() if value is not None}


class SpaceKeys(_Keys):
    """A range with both of its ends, or choices."""

    low: int | Number | None = None
    high: int | Number | None = None
    log: bool = False
    choices: Values | None = None

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.choices:
            return self
        if self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("A range needs two numbers, with `low` below `high`.")
        if self.log and self.low <= 0:
            raise ValueError(f"The range is logarithmic, so low must be above 0, not {self.low:g}.")
        return self


GivenSpace = Annotated[
    Annotated[Literal["default"], Tag("str")] | Annotated[Values, Tag("list")] | Annotated[SpaceKeys, Tag("dict")],
    _by_type("a list or {low: ..., high: ...}. A fixed value goes under `set:`"),
]


class Tuning(_Keys):
    set: dict[str, Any] = Field(default={})
    """Fixed settings."""
    grid: dict[str, Values] = Field(default={})
    """A list of values for each setting. Every combination runs."""
    space: Annotated[
        Annotated[Literal["default"], Tag("str")] | Annotated[dict[str, GivenSpace], Tag("dict")],
        _by_type("settings with their values, or `default`"),
    ] = Field(default={})
    """The values that the search may give each setting. `default` searches all that the algorithm declares."""


class AlgorithmKeys(Tuning):
    name: str
    """A built-in algorithm, an entry point or module:Class."""
    label: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _named(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "name" not in given:
            raise ValueError("An algorithm is a name, or keys such as `name: cupul` and `set:`.")
        return given


class DataKeys(_Keys, DataOptions):
    """The data options of `weaktag train`. Paths start at the sweep file's folder."""

    label: str | None = None
    """Its name in a table."""
    set: dict[str, Any] = Field(default={})
    """Settings for this data set, such as a preset."""
    keep_share: Shares | None = None  # type: ignore[assignment]
    """Keep only this random share of a complete corpus's entities. A table may have a list."""
    dictionary_share: Shares | None = None  # type: ignore[assignment]
    """Use only this random share of the terms. A table may have a list."""
    gold_share: Shares | None = None  # type: ignore[assignment]
    """Make a dictionary of this random share of the gold strings. A table may have a list."""
    gold_terms: Annotated[list[Count | None], _one_or_more(Count)] | None = None  # type: ignore[assignment]
    """Make a dictionary of each type's N most frequent gold strings. A table may have a list."""
    clean_sentences: Annotated[list[CountOrZero], _one_or_more(CountOrZero)] | None = None  # type: ignore[assignment]
    """Train on N other sentences with their gold labels too, and never on the dev set. A table may have a list."""
    llm_sentences: Annotated[list[Count], _one_or_more(Count)] | None = None  # type: ignore[assignment]
    """How many sentences to ask the language model about. A table may have a list."""

    @model_validator(mode="before")
    @classmethod
    def _turned_off(cls, given: dict[str, Any]) -> dict[str, Any]:
        off = {"dev": NONE, "test": NONE, "dictionary": None, "clean": None}
        return given | {key: off[key] for key in off if key in given and str(given[key]).lower() in (NONE, "false")}

    @field_validator("*", mode="wrap")
    @classmethod
    def _with_place(cls, given: Any, validate: Any) -> Any:
        """Pydantic notes the place only of a `ValueError`."""
        try:
            return validate(given)
        except WeaktagError as error:
            raise ValueError(str(error)) from error


class Choice(BaseModel):
    """One of Tune's schedulers or of Optuna's samplers. The other keys are its arguments."""

    model_config = ConfigDict(extra="allow")
    name: str

    def make(self, what: str, known: Mapping[str, tuple[type, Any]], base: type) -> Any:
        """`known` has a class and its default arguments for each name. Any other subclass of `base` is module:Class."""
        if ":" not in self.name and self.name.lower() not in known:
            raise unknown_name(what, self.name, known)
        try:
            kind, defaults = known.get(self.name.lower()) or (pkgutil.resolve_name(self.name), {})
            if not (isinstance(kind, type) and issubclass(kind, base)):
                raise TypeError(f"it is no {base.__name__}")
            return kind(**defaults | (self.model_extra or {}))
        except Exception as error:  # Whatever the class makes of the user's arguments.
            raise WeaktagError(f"Cannot make the {what} {self.name}: {str(error).rstrip('.')}.") from error


_Data = Annotated[DataKeys, _short_for("input", DataKeys)]
_Algorithm = Annotated[AlgorithmKeys, _short_for("name", AlgorithmKeys)]


class SweepFile(Tuning):
    """A search for the best settings, or a table of results."""

    data: Annotated[list[_Data], _one_or_more(_Data)] = Field(default=[])
    """The text and its labels. A table may have several."""
    algorithms: Annotated[list[_Algorithm], _one_or_more(_Algorithm)] = Field(default=[])
    mode: Annotated[Literal["search", "table"], BeforeValidator(lambda value: str(value).lower())] = "search"
    name: Annotated[str, AfterValidator(_folder_name)] | None = None
    """Of the default folder and the MLflow run."""
    seeds: Annotated[list[int], BeforeValidator(_seeds, int | list[int])] = [0, 1, 2]
    """A count, or a list."""
    trials: Annotated[int, Field(gt=0, le=MAX_TRIALS)] | None = None
    minutes: Annotated[Number, Field(gt=0, le=1_000_000)] | None = None
    """No trial starts after this long."""
    parallel: Annotated[int, Field(gt=0, le=256)] | None = None
    """Trials at a time."""
    scheduler: Annotated[Choice, _short_for("name", Choice)] = Choice(name="median")
    """What stops weak trials: median, asha, fifo or module:Class."""
    sampler: Annotated[Choice, _short_for("name", Choice)] = Choice(name="tpe")
    """What proposes settings: tpe, random, qmc, gp or module:Class."""
    early_stopping: bool = True
    gpus_per_fit: Number | None = None
    cpus_per_fit: int | None = None

    @property
    def resources(self) -> dict[str, Any]:
        """As `open_runner` takes them."""
        return {"gpus_per_fit": self.gpus_per_fit, "cpus_per_fit": self.cpus_per_fit}


@contextmanager
def opened(path: Path) -> Iterator[SweepFile]:
    """The file's content. An `OptionError` raised within leaves with the line of its place."""
    root, content = read_yaml(path, "sweep file")
    if root is None or not isinstance(content, dict):
        raise WeaktagError(f"{path} is no sweep file. One has lines such as `data: wikigold` and `algorithms: cupul`.")
    try:
        yield validated(SweepFile, content)
    except OptionError as error:
        raise WeaktagError(f"{path}, line {_line(root, error.place)}: {error}") from error


@contextmanager
def at(*place: str | int) -> Iterator[None]:
    """Whatever is refused within is a mistake at this place, or below it if the refusal has a place of its own."""
    try:
        yield
    except WeaktagError as error:
        below = error.place if isinstance(error, OptionError) else ()
        raise OptionError((*place, *below), str(error)) from error


def _line(node: yaml.Node, place: tuple[str | int, ...]) -> int:
    """A part of the place that the file only implies, as a list of one, is passed over."""
    line = node.start_mark.line
    for part in place:
        if isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            node = node.value[part]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == part:
                    node, line = value, key.start_mark.line
    return line + 1
