"""Draws docs/images/students.png from the latest rows of `small.py test` and `small.py speed`."""

import json
from pathlib import Path

from matplotlib.figure import Figure

HERE = Path(__file__).parent
CORPORA = {"wikigold": "Wikigold", "conll03-kb": "CoNLL03", "bc5cdr": "BC5CDR"}
COLOURS = ("#2563a8", "#c2570c", "#3f7d3a")
MODELS = {
    "run": ("weaktag tag, float32", "o"),
    "small": ("--small", "s"),
    "tiny": ("--tiny", "D"),
    "huggingface": ("transformers' pipeline, on our export", "^"),
    "spacy": ("spaCy's small CNN", "X"),
}
JOINED = ("run", "small", "tiny")


def main() -> None:
    rows = map(json.loads, (HERE / "results" / "small.jsonl").read_text(encoding="utf-8").splitlines())
    latest = {(row["part"], row["corpus"], row.get("model")): row for row in rows}
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for (corpus, title), colour in zip(CORPORA.items(), COLOURS, strict=True):
        points = {
            model: (latest["speed", corpus, model]["words_per_second"], latest["test", corpus, model]["f1"])
            for model in MODELS
            if ("speed", corpus, model) in latest
        }
        axes.plot(*zip(*(points[model] for model in JOINED), strict=True), color=colour, label=title)
        for model, point in points.items():
            axes.scatter(*point, color=colour, marker=MODELS[model][1], s=50)
    for name, marker in MODELS.values():
        axes.scatter([], [], color="#6b7280", marker=marker, label=name)
    axes.set(xscale="log", xlabel="words a second on one core", ylabel="test F1")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(HERE.parent / "docs" / "images" / "students.png", dpi=110)


if __name__ == "__main__":
    main()
