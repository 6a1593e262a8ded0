"""The step that a run advises, with the command that takes it on the user's own files."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from weaktag.commands.options import AuditOptions, ReviewOptions, TrainOptions
from weaktag.datasets import benchmarks
from weaktag.evaluation.advice import Step, next_step
from weaktag.models.architecture import BILSTM
from weaktag.options import NONE, Options, SimulationOptions, SourceOptions, TrainingOptions, flags
from weaktag.outputs import relative
from weaktag.sources.preparation import Data

_MODELS: Mapping[str, type[Options]] = {"train": TrainOptions, "review": ReviewOptions, "audit": AuditOptions}


def advice_for(result: Mapping[str, Any], data: Data, options: TrainingOptions, folder: Path) -> dict[str, Any]:
    """`next_step` in `result.json`: the step's `kind`, its `text` and its `command`."""
    scores, clean = result["scores"], _clean_sentences(result, data)
    # The dev set comes first, since it is the one for making choices.
    split = next((it for it in ("dev", "test") if it in scores and it not in result["seen_in_training"]), None)
    f1, alone = (each.get(split, {}).get("strict", {}).get("f1") for each in (scores, scores.get("clean_alone", {})))
    step = next_step(
        clean=clean,
        scored=split is not None,
        few_terms=result["labels"].get("few_terms", ()) if data.distant else (),
        f1=f1,
        clean_alone_f1=alone,
        frozen=result["model"]["layers"] == 0,
    )
    given = data.options.model_dump() | options.model_dump(include=set(TrainingOptions.model_fields))
    # The encoder is among the settings too, and it is the one that other algorithms and commands share.
    given |= {"encoder": given["settings"].pop("encoder", None), "overwrite": False}
    command, how = _command(step, clean, data, given, str(relative(folder)))
    return {"kind": step.kind, "text": f"{step.text} {how}".strip(), "command": command}


def _clean_sentences(result: Mapping[str, Any], data: Data) -> int:
    """How many fully annotated sentences the tagger has learnt from."""
    options = data.options
    hidden = data.distant or options.keep_share or options.gold_dictionary
    if data.train.complete or result["trained_on_gold"] or (benchmarks.find(options.input) and not hidden):
        return len(data.train.sentences)
    used = data.dev if result["trained_on_dev"] else data.clean
    return len(used.sentences) if used else 0


def _command(step: Step, clean: int, data: Data, given: dict[str, Any], run: str) -> tuple[str, str]:
    """The command, and what else the user has to know to use it."""
    options, afresh = data.options, dict[str, Any](algorithm=None, settings={})
    in_review = isinstance(options, ReviewOptions)
    if in_review:
        run = str(given["output"])
        given |= {"clean": str(Path(run, "clean.jsonl"))}
    if step.kind == "ship":
        return shlex.join(["weaktag", "export", run, "-o", f"{run}-export"]), ""
    if step.kind == "clean_alone":
        if data.clean is None:  # The clean sentences are the dev set.
            given |= {"clean": given["dev"] or f"{str(options.input).partition(':')[0]}:dev", "dev": NONE}
        # The input stays: the options for reading it apply to the annotated files of its kind, and to no others.
        changes = dict.fromkeys(SourceOptions.model_fields) | {"clean_only": True}
        return _line("train", given | changes, f"{run}-clean"), ""
    if step.kind == "fine_tune":
        given["settings"] |= {"layers": "all"}
    if in_review:
        return _line("review", given, run), ""
    if step.kind == "fine_tune":
        return _line("train", given, f"{run}-tuned"), ""
    if step.kind == "score":
        return _line("train", given | {"test": "ANNOTATED", "overwrite": True}, run), "Give their file as ANNOTATED."
    simulated = any(given[name] for name in ("keep_share", *SimulationOptions.model_fields))
    can_draw = not options.clean and (data.hidden is not None or options.clean_sentences)
    if step.kind == "annotate" and simulated and can_draw:
        more = clean + step.sentences
        return _line("train", given | afresh | {"clean_sentences": more}, f"{run}-{more}"), ""
    return _annotating(step, clean, data, given | afresh, run)


def _annotating(step: Step, clean: int, data: Data, given: dict[str, Any], run: str) -> tuple[str, str]:
    """The review's page, or an audit for a user whose annotations are already in a file."""
    options = data.options
    if str(given["encoder"]).lower() == BILSTM:  # Both need a transformer.
        given["encoder"] = None
    if step.kind == "terms":
        return _line("audit", given, f"{run}-audit"), "An audit proposes some."
    if not clean:
        own = not data.distant and not benchmarks.find(options.input)
        how = "If every entity in your text is already marked, give it as --clean instead." * own
        return _line("review", given, f"{run}-review"), how
    how = "An audit chooses them. Correct its annotate.jsonl, add that to your annotated sentences, and train again."
    if data.unlabelled is not None:
        given |= {"tagger": run} | ({} if data.unlabelled else {"input": "UNLABELLED_TEXT"})
    return _line("audit", given | {"sentences": step.sentences}, f"{run}-audit"), how


def _line(command: str, given: Mapping[str, Any], output: str) -> str:
    """A command line with those of the `given` options that the command has, unless they are its defaults."""
    model, words = _MODELS[command], ["weaktag", command]
    options = (name for name in model.names() if name not in (*model.ARGUMENTS, "output"))
    for name in (*model.ARGUMENTS, *options):
        field, value = model.model_fields[name], given.get(name)
        if value is None or value == field.default:
            continue
        flag = [] if name in model.ARGUMENTS else [flags(name, field)[0].partition("/")[0]]
        if isinstance(value, Mapping):
            value = [f"{key}={_typed(each)}" for key, each in value.items()]
        for each in value if isinstance(value, list) else [value]:
            words += flag if each is True else [*flag, str(each)]
    return shlex.join([*words, "-o", output])


def _typed(setting: Any) -> str:
    """A setting that Python gave, as `--set` takes it."""
    return setting if isinstance(setting, str) else "auto" if setting is None else json.dumps(setting, default=str)
