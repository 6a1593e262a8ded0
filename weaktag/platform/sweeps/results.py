"""What a finished table leaves for others to read: its results file, and the table in three formats."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from weaktag.datasets import benchmarks
from weaktag.evaluation.comparison import Table
from weaktag.evaluation.results import SAMPLE, Counts, Protocol, Result
from weaktag.options import DataOptions
from weaktag.outputs import write_text
from weaktag.platform.sweeps.folder import TABLE_FILES, SweepFolder, Trial
from weaktag.platform.sweeps.spec import Spec

log = logging.getLogger(__name__)


def write_results(folder: SweepFolder, spec: Spec, file: Path) -> None:
    """`file` is the sweep file, which each result names. A search leaves none, as its trials were selected."""
    if spec.searching:
        return
    name = str(file.resolve().relative_to(Path.cwd())) if Path.cwd() in file.resolve().parents else file.name
    trials = spec.in_order(folder.having("finished"))
    results = [result for trial in trials if (result := _result(folder, trial, spec, name))]
    if not results:
        for written in TABLE_FILES:  # Of trials that have been superseded.
            (folder.path / written).unlink(missing_ok=True)
        return
    table = Table(results)
    texts = ("".join(result.line() for result in results), table.markdown(), table.latex(), table.csv())
    for written, text in zip(TABLE_FILES, texts, strict=True):
        write_text(folder.path / written, text)
    if table.differences:
        log.warning("The rows differ in %s, not only in their method. See table.md.", " and ".join(table.differences))


def _result(folder: SweepFolder, trial: Trial, spec: Spec, file: str) -> Result | None:
    """On the test set, or on the dev set if there is no other. None if that gives no F1."""
    run, options = folder.result(trial), spec.datasets[trial.data].options
    split = "test" if "test" in run["scores"] else "dev"
    if split not in run["counts"]:
        return None
    counts = Counts(**dict(zip(Counts.model_fields, map(list, zip(*run["counts"][split], strict=True)), strict=True)))
    model = run["model"]
    protocol = Protocol(
        **{name: model[name] for name in ("encoder", "layers", "decoder")},
        clean=_clean(options, run["data"]) if spec.algorithm(trial.point).uses_dev or options.clean_only else 0,
        gold_priors=bool(run["details"].get("gold_priors")),
        gold_labels=run["trained_on_gold"],
    )
    return Result.model_validate(
        {
            "corpus": trial.data,
            "scored_on": _scored_on(options, split),
            "method": trial.description,
            "seed": trial.seed,
            **counts.scores,
            "dictionary_f1": run["scores"]["dictionary"][split]["strict"]["f1"],
            "protocol": protocol,
            "sweep": file,
            "settings": spec.settings(trial.point),
            "version": "{weaktag} {code}".format_map(run["versions"]),
            "hardware": f"{model['device']}, {model['precision']}",
            "seconds": round(run["train_seconds"], 1),
            "warnings": run["warnings"],
            "details": run["details"],
            "counts": counts,
        }
    )


def _clean(options: DataOptions, data: Mapping[str, Any]) -> int:
    """The number that was asked for, if any: whole records are drawn, so each seed may get a few more."""
    if options.clean_sentences is not None:
        return options.clean_sentences
    return (data.get("clean") or data.get("train" if options.clean else "dev") or {}).get("sentences", 0)


def _scored_on(options: DataOptions, split: str) -> str:
    """The set's name, without the folders of this machine."""
    sample = options.dev_sentences if split == "dev" else None
    given = getattr(options, split) or f"{str(options.input).partition(':')[0]}:{'valid' if sample else split}"
    name = f"{found[0].name}:{found[1]}" if (found := benchmarks.find(given)) else Path(str(given)).name
    return f"{name}{SAMPLE}{sample}" if sample else name
