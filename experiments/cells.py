"""Every experiment of the two papers, and ours, as cells of a table. `papers.py` runs them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from weaktag.algorithms.cupul import PRESETS
from weaktag.options import DataOptions

DISTANT = ("conll03-kb", "twitter", "ontonotes", "wikigold", "webpage", "bc5cdr", "qtl")
OPEN = ("conll03-kb", "twitter", "wikigold", "webpage", "bc5cdr")
ENCODERS = {
    "conll03": "FacebookAI/roberta-base",
    "conll02-es": "FacebookAI/xlm-roberta-base",
    "taobao": "google-bert/bert-base-chinese",
    "youku": "google-bert/bert-base-chinese",
}
MODES: dict[str, dict[str, Any]] = {
    "cpu": {"device": "cpu"},
    "frozen": {"layers": 0},
    "full": {"layers": "all"},
    "bilstm": {"encoder": "bilstm"},
}
"""`cpu` is weaktag's defaults on a CPU. `full` fine-tunes every layer, and gives CuPUL the paper's settings."""


@dataclass(frozen=True)
class Cell:
    row: str
    column: str
    sources: DataOptions
    algorithm: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    rival: str | None = None
    """An algorithm that this one is tested against, sentence by sentence."""


def _cupul(row: str, corpus: str, mode: str, **settings: Any) -> Cell:
    papers: dict[str, Any] = {"preset": corpus} if mode == "full" else {"outside_bias": 0}
    if mode == "full" and (count := settings.get("curricula")):  # As many steps in all, for a fair comparison.
        papers["stage_epochs"] = PRESETS[corpus]["stage_epochs"] * PRESETS[corpus]["curricula"] / count
    return Cell(row, corpus, DataOptions.of(corpus), "cupul", papers | settings)


def cupul(mode: str) -> Iterator[Cell]:
    """Tables 2, 3 and 6, and Figures 2 and 3."""
    for corpus in DISTANT:
        yield _cupul("CuPUL", corpus, mode)
        yield _cupul("CuPUL as printed", corpus, mode, cut="overall", clamp="word", ramp=0)
        if corpus == "conll03-kb":
            yield _cupul("CuPUL without the ramp", corpus, mode, ramp=0)
        yield _cupul("CuPUL without curricula", corpus, mode, curricula=1)
        yield _cupul("CuPUL with self-training", corpus, mode, self_training=True)
        yield Cell("Early-stopped", corpus, DataOptions.of(corpus), "simple", {"steps": 150})
        if corpus not in ("webpage", "qtl"):
            yield Cell("Fully supervised", corpus, DataOptions.of(corpus), "complete", {"decoder": "softmax"})


def ablations(mode: str) -> Iterator[Cell]:
    """Table 5 and Figure 4. The stages are scored on the validation sentences after the paper's."""
    changes: dict[str, dict[str, Any]] = {
        "Voters' ensemble": {"ensemble": True},  # First, as its voters keep their weights and serve the others too.
        "CuPUL": {},
        "CuPUL without curricula": {"curricula": 1},
        "CuPUL without Conf-MPU": {"risk": "plain"},
        "Ensembled labels": {"risk": "soft-labels"},
    }
    for row, settings in changes.items():
        yield replace(
            _cupul(row, "wikigold", mode, **settings), sources=DataOptions.of("wikigold", dev="wikigold:holdout")
        )


def readings(mode: str) -> Iterator[Cell]:
    """Two choices that the paper leaves open. The score is on the validation sentences, not on test."""
    for corpus in ("twitter", "wikigold", "webpage"):
        for cut, clamp in product(("overall", "type"), ("word", "batch", "none")):
            cell = _cupul(f"cut={cut}, clamp={clamp}", corpus, mode, cut=cut, clamp=clamp)
            yield replace(cell, sources=DataOptions.of(corpus, test=f"{corpus}:holdout"))


def ramps(mode: str) -> Iterator[Cell]:
    """The absolute error from the first step, or reached gradually. The score is on the validation sentences."""
    for ramp in (0, 400):
        cell = _cupul(f"ramp={ramp}", "conll03-kb", mode, ramp=ramp)
        yield replace(cell, sources=DataOptions.of("conll03-kb", test="conll03-kb:holdout"))


def parameters(mode: str) -> Iterator[Cell]:
    """Figures 5 and 6, on Wikigold."""
    for name in ("voters", "curricula"):
        for value in (2, 3, 4, 5, 6, 8, 10):
            yield replace(_cupul(name, "wikigold", mode, **{name: value}), column=str(value))


def _partial(algorithm: str, corpus: str, mode: str, share: float = 0.5, **settings: Any) -> Cell:
    settings |= {"decoder": "crf"} | ({} if mode == "bilstm" else {"encoder": ENCODERS[corpus]})
    sources = DataOptions.of(corpus, dev="none", keep_share=share)
    return Cell(algorithm, corpus, sources, algorithm, settings, "kfold-hard" if algorithm == "kfold-soft" else None)


def incomplete(mode: str) -> Iterator[Cell]:
    """The second paper's Table 2, and the significance of soft over hard."""
    names = ("simple", "mcrf", "partial-perceptron", "transductive-perceptron", "kfold-hard", "kfold-soft", "complete")
    return (_partial(name, corpus, mode) for corpus in ENCODERS for name in names)


def shares(mode: str) -> Iterator[Cell]:
    """Its Figure 4, on CoNLL03."""
    for tenths in (1, 3, 5, 7, 9):
        for name in ("simple", "mcrf", "kfold-soft"):
            yield replace(_partial(name, "conll03", mode, tenths / 10), column=str(tenths / 10), rival=None)


def folds(mode: str) -> Iterator[Cell]:
    for count in (2, 4, 8):
        yield replace(_partial("kfold-soft", "conll03", mode, folds=count), column=str(count), rival=None)


def _weak(corpus: str, **options: Any) -> DataOptions:
    return DataOptions.of(corpus, dictionary=corpus if corpus == "bc5cdr" else None, **options)


def auto(mode: str) -> Iterator[Cell]:
    for corpus in OPEN:
        yield Cell("auto", corpus, _weak(corpus), "auto")
        yield Cell("auto, best effort", corpus, _weak(corpus), "auto", {"effort": "best"})
        yield Cell("simple", corpus, _weak(corpus), "simple")
        alone = DataOptions.of(f"{corpus}:dev", dev="none")
        yield Cell("The clean sentences alone", corpus, alone, "simple", {"decoder": "crf", "steps": 100})


def parts(mode: str) -> Iterator[Cell]:
    """What each part of `auto` adds. The score is on the validation sentences after the clean ones, not on test."""
    steps: dict[str, dict[str, Any]] = {
        "Softmax voters at CuPUL's γ": {"layers": 0, "dev_use": "none", "decoder": "softmax", "gamma": 5},
        "+ the CRF": {"layers": 0, "dev_use": "none", "gamma": 5},
        "+ a lower γ": {"layers": 0, "dev_use": "none"},
        "+ the clean sentences": {"layers": 0, "dev_use": "tuned"},
        "+ the student": {"dev_use": "tuned"},
    }
    rows = {row: settings | {"outside_bias": 0, "mend_labels": False} for row, settings in steps.items()}
    rows |= {"+ the corrections": {"dev_use": "tuned"}, "The default, which takes `mixed`": {}}
    for row, settings in rows.items():
        yield Cell(row, "wikigold", _weak("wikigold", test="wikigold:holdout"), "auto", settings)


EXPERIMENTS: dict[str, Callable[[str], Iterator[Cell]]] = {
    cells.__name__: cells
    for cells in (auto, parts, cupul, ablations, readings, ramps, parameters, incomplete, shares, folds)
}
