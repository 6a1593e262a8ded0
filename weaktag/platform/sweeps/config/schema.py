"""The keys of a sweep file and their types. `SweepFile.model_json_schema()` is the JSON Schema for editors."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, create_model, model_validator
from pydantic_core import PydanticCustomError

from weaktag.errors import unknown_name
from weaktag.options import NONE, DataOptions

MAX_TRIALS = 2000


def _by_type(wanted: str) -> Discriminator:
    """Chooses a union's member by the type of the value, so that a mistake gives one error and not one for each."""
    return Discriminator(lambda value: type(value).__name__, custom_error_type="wanted", custom_error_message=wanted)


def _short_for(key: str, model: Any) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, dict) else {key: value}, str | model)


def _one_or_more(item: Any) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, list) else [value], item | list[item])


Number = Annotated[float, Field(strict=False, allow_inf_nan=False)]  # YAML reads 1e-5 as text.
Share = Annotated[Number, Field(gt=0, le=1)]
Values = Annotated[list[Any], Field(min_length=1)]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known(cls, given: Any) -> Any:
        """A misspelt key gets the nearest names, and a key with nothing after it counts as left out."""
        if not isinstance(given, dict):
            return given
        for key in (key for key in given if key not in cls.model_fields):
            message = str(unknown_name("key", key, cls.model_fields))
            raise PydanticCustomError("unknown", "{message}", {"key": key, "message": message})
        return {key: value for key, value in given.items() if value is not None}


class SpaceKeys(_Keys):
    """A range with both of its ends, or choices."""

    low: int | Number | None = None
    high: int | Number | None = None
    log: bool = False
    choices: Values | None = None


GivenSpace = Annotated[
    Annotated[Literal["default"], Tag("str")] | Annotated[Values, Tag("list")] | Annotated[SpaceKeys, Tag("dict")],
    _by_type("needs a list or {low: ..., high: ...}. A fixed value goes under `set:`"),
]


class Tuning(_Keys):
    set: dict[str, Any] = Field(default={})
    """Fixed settings."""
    grid: dict[str, Values] = Field(default={})
    """A list of values for each setting. Every combination runs."""
    space: Annotated[
        Annotated[Literal["default"], Tag("str")] | Annotated[dict[str, GivenSpace], Tag("dict")],
        _by_type("needs settings with their values, or `default`"),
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
            raise PydanticCustomError("unknown", "An algorithm is a name, or keys such as `name: cupul` and `set:`.")
        return given


class _DataKeys(_Keys):
    input: str
    """A file, a folder or a benchmark's name. Paths start at the sweep file's folder."""
    label: str | None = None
    set: dict[str, Any] = Field(default={})
    """Settings for this data set, such as a preset."""

    @model_validator(mode="before")
    @classmethod
    def _turned_off(cls, given: dict[str, Any]) -> dict[str, Any]:
        off = {"dev": NONE, "test": NONE, "dictionary": None, "clean": None}
        return given | {key: off[key] for key in off if key in given and str(given[key]).lower() in (NONE, "false")}


SHARES = ("keep_share", "dictionary_share")
_SHARE_LISTS: Any = dict.fromkeys(SHARES, (Annotated[list[Share | None], _one_or_more(Share)], []))
_OPTIONS: Any = {name: (Any, field.default) for name, field in DataOptions.model_fields.items() if name != "input"}
DataKeys: Any = create_model("DataKeys", __base__=_DataKeys, **_OPTIONS | _SHARE_LISTS)


class Choice(BaseModel):
    """One of Tune's schedulers or of Optuna's samplers. The other keys are its arguments."""

    model_config = ConfigDict(extra="allow", strict=True)
    name: str


_Data = Annotated[DataKeys, _short_for("input", DataKeys)]
_Algorithm = Annotated[AlgorithmKeys, _short_for("name", AlgorithmKeys)]


class SweepFile(Tuning):
    """A search for the best settings, or a table of results."""

    data: Annotated[list[_Data], _one_or_more(_Data)] = Field(default=[])
    """The text and its labels. A table may have several."""
    algorithms: Annotated[list[_Algorithm], _one_or_more(_Algorithm)] = Field(default=[])
    mode: Annotated[Literal["search", "table"], BeforeValidator(lambda value: str(value).lower())] = "search"
    name: str | None = None
    """Of the default folder and the MLflow run."""
    seeds: Annotated[
        Annotated[int, Tag("int")] | Annotated[list[int], Tag("list")], _by_type("must be a count or a list of seeds")
    ] = 3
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
