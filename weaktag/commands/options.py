"""Each command's options. `cli/` makes its flags from these models, and its function takes them as keywords."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from weaktag.datasets.in_memory import Input, texts_input
from weaktag.options import (
    NONE,
    Column,
    DataOptions,
    LanguageModelOptions,
    LinkingOptions,
    Name,
    Names,
    Options,
    ReadingOptions,
    Seed,
    Settings,
    Share,
    SimulationOptions,
    SourceOptions,
    TextInput,
    TrainingOptions,
    option,
)

_OUTPUT = ("-o", "--output")
_INPUT = "A file, a folder, a benchmark's name, or - for standard input."
_RESULTS = "Results files, folders of them, or the folders of sweeps."

Place = Annotated[Path, AfterValidator(Path.expanduser)]
_LOWER = BeforeValidator(lambda given: given.lower() if isinstance(given, str) else given)


class TrainOptions(DataOptions, TrainingOptions):
    """Options"""

    ARGUMENTS = ("input", "more_inputs")

    input: TextInput = option(None, "INPUT", f"{_INPUT} With --clean alone, it may be left out.")
    output: Place = option(..., "RUN", "The folder for the tagger.", *_OUTPUT)
    overwrite: bool = option(False, None, "Replace a run that has other data or settings.")

    @model_validator(mode="before")
    @classmethod
    def _take_clean_as_input(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("input") is not None or cls.model_fields["input"].is_required():
            return given
        if given.get("clean") is None:
            raise ValueError("There is nothing to train on. Give a file as INPUT, or annotated sentences as --clean.")
        if SourceOptions.of(**{name: given[name] for name in given.keys() & SourceOptions.model_fields}).given:
            raise ValueError("The sources have no text to label. Give it as INPUT: weaktag train INPUT ...")
        return given | dict.fromkeys(("input", "clean"), texts_input("clean", given["clean"]))

    @property
    def files(self) -> list[Input]:
        """An encoder may be a folder."""
        return [*super().files, *([str(self.settings["encoder"])] if self.settings.get("encoder") else [])]


class AuditOptions(TrainOptions):
    """Options"""

    UNUSED = ("algorithm", *SimulationOptions.model_fields)

    input: TextInput = option(..., "INPUT", _INPUT)
    output: Place = option(..., "DIR", "The folder for the findings.", *_OUTPUT)
    overwrite: bool = option(False, None, "Replace files in DIR that you have edited.")
    sentences: Annotated[int, Field(ge=1, le=10_000)] = option(30, "N", "How many sentences to choose to annotate.")
    to: str = option("jsonl", "FORMAT", "Their format: jsonl, doccano, label-studio, prodigy, brat or conll.")
    clean: TextInput | None = option(None, "FILE", "Annotated sentences to learn from first.")
    dev: TextInput | None = option(None, "FILE", "Other annotated sentences, which are not chosen again.")
    test: TextInput | None = option(NONE, "FILE", "Annotated text to check for types that the labels lack.")


class ReviewOptions(TrainOptions):
    """Options"""

    GUIDELINES_NEED_LLM = False
    UNUSED = (
        *("algorithm", "runner", "gpus_per_fit", "cpus_per_fit", "overwrite"),
        *("clean", "dev", "partial", "partial_test", "keep_share", "dictionary_share"),
        *SimulationOptions.model_fields,
    )

    input: TextInput = option(..., "INPUT", _INPUT)
    output: Place = option(..., "DIR", "The folder for the answers and the tagger.", *_OUTPUT)
    port: Annotated[int, Field(ge=0, le=65535)] = option(0, "N", "On 127.0.0.1; 0 is any free port.")
    browser: bool = option(False, None, "Open the page in a browser.", "--browser/--no-browser")
    dev: TextInput | None = option(NONE, "FILE", "The review sets its own sentences aside for scoring.")


class WritingOptions(Options):
    """Writing the records"""

    output: Name | None = option(None, "OUT", "A file. Without it, JSON Lines on standard output.", *_OUTPUT)
    to: str | None = option(None, "FORMAT", "The output's format, if its extension does not say.")
    overwrite: bool = option(False, None, "Replace OUT if it exists.")


class _LargeInputOptions(WritingOptions):
    """Writing the records"""

    runner: Literal["local", "ray"] = option("local", None, "ray shares out a large INPUT, and OUT is then a folder.")

    @model_validator(mode="after")
    def _check_runner(self) -> Self:
        if self.runner == "ray" and self.output in (None, "", "-"):
            raise ValueError("--runner ray writes a folder of shards. Name it with -o.")
        if self.runner == "local" and any(str(dict(self)[name]).startswith("s3://") for name in ("input", "output")):
            raise ValueError("Only Ray reads and writes s3:// addresses. Add --runner ray, and name a folder with -o.")
        return self


class LabelOptions(DataOptions, LinkingOptions, _LargeInputOptions):
    """Options"""

    LLM_SENTENCES = None
    UNUSED = (
        "more_inputs",
        "dev",
        "test",
        "partial",
        "partial_test",
        "keep_share",
        "dictionary_share",
        *SimulationOptions.model_fields,
    )

    clean: TextInput | None = option(None, "FILE", "Annotated sentences to check the sources on.")
    keep_labels: bool = option(False, None, "Keep the input's own labels, as `train` does, and add to them.")


class TagOptions(ReadingOptions, SourceOptions, LinkingOptions, _LargeInputOptions):
    """Options"""

    ARGUMENTS = ("run", "input")
    UNUSED = ("tag_column", "utf16", "dictionary_share", *LanguageModelOptions.model_fields)

    run: Place = option(..., "RUN", "The folder of a run, a sweep or an ONNX export.")
    input: TextInput = option(..., "INPUT", _INPUT)
    threshold: Annotated[float, Field(ge=0, le=1)] = option(0.0, "P", "Leave out entities with a lower score.")


class ConvertOptions(ReadingOptions, WritingOptions):
    """Options"""

    ARGUMENTS = ("input",)

    input: TextInput = option(..., "INPUT", _INPUT)
    partial: bool = option(False, None, "Mark the words outside all spans as unknown.")
    keep_share: Share | None = option(None, "RHO", "Keep only this random share of a complete corpus's entities.")
    seed: Seed = option(0, "N", "Decides which entities are kept.")


class ScoreOptions(ReadingOptions):
    """Options"""

    ARGUMENTS = ("gold", "predicted")

    gold: TextInput = option(..., "GOLD", "The right labels: a file, or a name such as wikigold:test.")
    predicted: TextInput = option(..., "PREDICTED", "The same text with the labels to score.")
    partial: bool = option(False, None, "GOLD lacks some entities, so only recall is measured.")
    gold_column: Column = option(None, "COLUMN", "GOLD's column of tags.")
    tag_column: Column = option(None, "COLUMN", "PREDICTED's column of tags.")


class CompareOptions(ReadingOptions):
    """Options"""

    ARGUMENTS = ("run_a", "run_b", "input")
    UNUSED = ("tag_column", "language")

    run_a: Place = option(..., "RUN_A", "The earlier tagger: the folder of a run, a sweep or an ONNX export.")
    run_b: Place = option(..., "RUN_B", "The later one.")
    input: TextInput = option(..., "INPUT", "The text to tag. Its spans, if it has any, are the gold.")
    output: Place | None = option(None, "PAGE.html", "Write a page with the changes in their sentences.", *_OUTPUT)
    partial: bool = option(False, None, "INPUT lacks some entities, so only recall is measured.")
    gold_column: Column = option(None, "COLUMN", "INPUT's column of tags, or none to do without gold.")


class PackingOptions(SourceOptions, LinkingOptions):
    """The sources that a tagger can carry"""

    UNUSED = ("dictionary_share", "labels", "tagger", "source", "combine", *LanguageModelOptions.model_fields)


class ExportOptions(PackingOptions):
    """Options"""

    ARGUMENTS = ("run",)

    run: Place = option(..., "RUN", "The folder of a run or of a sweep.")
    output: Place = option(..., "DIR", "Gets a folder for each format.", *_OUTPUT)
    format: Annotated[Literal["onnx", "huggingface", "mlflow"] | None, _LOWER] = option(
        None, None, "Write only this format.", "--format", "--to"
    )
    small: bool = option(False, None, "Train a student with a third of the layers, in int8.")
    tiny: bool = option(False, None, "Train a far faster, less accurate student.")
    text: TextInput | None = option(None, "INPUT", "More unlabelled text for a student: a file or a folder.")
    overwrite: bool = option(False, None, "Replace an earlier export.")

    @model_validator(mode="after")
    def _check_student(self) -> Self:
        if self.small and self.tiny:
            raise ValueError("--small and --tiny are two different students. Give one of them.")
        if self.tiny and self.format == "huggingface":
            raise ValueError("transformers has no class for the --tiny student. Use --small, or --format onnx.")
        return self


class ServeOptions(Options):
    """Options"""

    ARGUMENTS = ("run",)

    run: Place = option(..., "RUN", "The folder of a run, a sweep or an ONNX export.")
    port: Annotated[int, Field(ge=0, le=65535)] = option(8000, "N", "0 is any free port.")
    host: Annotated[str, Field(min_length=1)] = option("127.0.0.1", "ADDRESS", "0.0.0.0 lets other machines in.")
    max_bytes: Annotated[int, Field(ge=1)] = option(1_000_000, "N", "The limit on a request's size.")


class SweepOptions(Options):
    """Options"""

    ARGUMENTS = ("spec",)

    spec: Place | None = option(None, "SPEC.yaml", "Without it, a sweep of the packaged example.")
    output: Place | None = option(None, "DIR", "By default, sweeps/NAME under WEAKTAG_HOME.", *_OUTPUT)
    runner: Literal["ray", "local"] = option("ray", None, "local runs one trial after another, without Ray.")
    overwrite: bool = option(False, None, "Start afresh, though DIR holds a sweep.")


class TableOptions(Options):
    """Options"""

    ARGUMENTS = ("results",)

    results: Names = option((), "RESULTS...", _RESULTS)
    to: Annotated[Literal["markdown", "latex", "csv"], _LOWER] = option("markdown", None, "The table's format.")
    check: bool = option(False, None, "First check each result's counts against its benchmark.")


class LeaderboardOptions(Options):
    """Options"""

    ARGUMENTS = ("results",)

    results: Names = option((), "RESULTS...", _RESULTS)
    output: Place = option(..., "DIR", "Gets leaderboard.md and leaderboard.html.", *_OUTPUT)


class CheckOptions(Options):
    """Options"""

    ARGUMENTS = ("algorithm",)

    algorithm: str = option(..., "ALGORITHM", "A name, or module:Class.")
    settings: Settings = option({}, "KEY=VALUE", "A setting of the algorithm. Repeat it.", "--set")
