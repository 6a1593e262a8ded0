"""Results as plain text on standard output, the same in a terminal and in a job's log."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weaktag.errors import counted
from weaktag.outputs import relative

if TYPE_CHECKING:
    from weaktag.commands.audit import Audit
    from weaktag.commands.sweep import Sweep
    from weaktag.platform.run_folder import Run

_MEASURES = ("precision", "recall", "f1")
_HEADINGS = ("precision", "recall", "F1")
_LEADERS, _STRINGS = 10, 5
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def print_table(rows: Sequence[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns are text, and the others numbers."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    for column in range(len(rows[0])):
        table.add_column(justify="left" if column < left else "right")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    print()
    Console(width=10_000).print(table)  # No cell is cut to fit a terminal.
    print()


def printable(text: str) -> str:
    """A user's text with its control characters spelt out, so that a terminal shows them and does not obey them."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def say(line: str) -> None:
    print(printable(line))


def print_sources(sources: Sequence[Mapping[str, Any]]) -> None:
    """Nothing, unless several sources were weighed against each other."""
    if len(sources) < 2 or "agrees" not in sources[0]:
        return
    shares = ("seen", "agrees", "conflicts", "kept", "precision", "recall")
    rows = [
        [it["name"][:40], f"{it['spans']:,}", *("-" if it[key] is None else _percent(it[key], 0) for key in shares)]
        for it in sources
    ]
    print_table([["source", "spans", *shares], *rows])
    say("In percent. Precision and recall are estimates, and recall counts what any source finds.")
    for source in sources:
        titles = {"alone": "alone gives", "overruled": "is overruled on"}
        examples = {title: source["examples"][kind][:3] for kind, title in titles.items() if source["examples"][kind]}
        parts = [f"{title} " + ", ".join(map("{text!r} ({label})".format_map, it)) for title, it in examples.items()]
        if parts:
            say(f"{source['name'][:40]} {'; '.join(parts)}.")


def print_scores(scores: Mapping[str, Any]) -> None:
    _print_span_scores(scores)
    _print_inner_recall(scores, "gold")
    if (ids := scores.get("ids")) and not ids["predicted"]:
        say("The gold has ids, and no predicted entity has one. A --dictionary with ids gives them.")
    elif ids:
        right = _percent(ids["accuracy"], 2)
        say(f"Of the entities that have an id, {ids['found']:,} were found, and {right}% of those got the right id.")
        measures = ", ".join(
            f"{name} {_percent(ids[m], 2)}" for name, m in zip(_HEADINGS, _MEASURES, strict=True) if m in ids
        )
        say(f"With the span, the type and the id all right: {measures}.")


def _print_inner_recall(scores: Mapping[str, Any], name: str) -> None:
    if inner := scores.get("inner"):
        say(f"Recall of the {name} entities within another: {_percent(inner['recall'])}% of {inner['support']:,}.")


def _print_span_scores(scores: Mapping[str, Any]) -> None:
    if "known" in scores:
        named = [("known spans", scores["known"]), *scores["types"].items()]
        rows = [[name, _percent(part["recall"]), f"{part['support']:,}"] for name, part in named]
        print_table([["", "recall", "entities"], *rows])
        say(f"The gold is partial, so precision cannot be measured. Entity words: {_percent(scores['entity_rate'])}%.")
        return
    total = {"support": sum(part["support"] for part in scores["types"].values())}
    named = [("strict", scores["strict"] | total), ("relaxed", scores["relaxed"] | total), *scores["types"].items()]
    rows = [[name, *(_percent(part[m], 2) for m in _MEASURES), f"{part['support']:,}"] for name, part in named]
    print_table([["", *_HEADINGS, "entities"], *rows])
    if kept := scores.get("thresholds"):
        say("Strict scores of the spans that `tag --threshold` keeps:")
        rows = [[str(row["threshold"]), *(_percent(row[m], 2) for m in _MEASURES), f"{row['spans']:,}"] for row in kept]
        print_table([["threshold", *_HEADINGS, "spans"], *rows])


def print_run(run: "Run") -> None:
    result, scores = run.result, run.result["scores"]
    print_sources(sources := result.get("labels", {}).get("sources", []))
    alone = "sources alone" if any("agrees" in source for source in sources) else "dictionary alone"
    if result["data"]["train"]["complete"] or [source["kind"] for source in sources] == ["llm"]:
        alone = "lookup of the labels"
    rows = []
    for split in ("dev", "test"):
        if split in scores:
            steps = scores.get("steps", {}) if split == "dev" else {}
            clean = {"clean sentences alone": scores["clean_alone"][split]} if "clean_alone" in scores else {}
            named = {alone: scores["dictionary"][split], **clean, **steps, "tagger": scores[split]}
            rows += [[split, name, *_measures(part), _percent(part["entity_rate"])] for name, part in named.items()]
    if rows:
        print_table([["", "", *_HEADINGS, "entity words"], *rows], left=2)
    elif not result["trained_on_dev"]:
        say("The tagger was not scored: --dev or --test gives it annotated text to be scored on.")
    if any(_f1(scores[split]) < _f1(scores["dictionary"][split]) for split in ("dev", "test") if split in scores):
        say(f"The tagger is behind the {alone}.")
    for split in ("dev", "test"):
        _print_inner_recall(scores.get(split, {}), split)
    if any("known" in scores.get(split, ()) for split in ("dev", "test")):
        say("On a partial set, recall is that of the known spans, and precision cannot be measured.")
    if result["trained_on_dev"]:
        say("The tagger was trained on the dev set too, so there is no dev score.")
    for split in result["seen_in_training"]:
        say(f"Many {split} sentences were also trained on, so the {split} rows are not validation scores.")
    if (found := scores.get("recovered")) and found["hidden"]:
        right = f"; {_percent(found['precision'])}% of those added are right" if found["added"] else ""
        say(f"Recovered {_percent(found['share'])}% of the {found['hidden']:,} hidden entities{right}.")
    for warning in result["warnings"]:
        say(f"Warning: {warning}")
    say(f"Saved in {_shown(run.folder)}: {', '.join(sorted(path.name for path in run.folder.iterdir()))}.")
    if "mlflow" in result:
        say("MLflow run: {run_id}, with the model {model_uri}".format_map(result["mlflow"]))
    say(f"{'To use it' if 'next_step' in result else 'Next'}: weaktag tag {_shown(run.folder)} FILE")
    if "next_step" in result:
        say("\nNext: {text}\n  {command}".format_map(result["next_step"]))


def print_comparison(compared: Mapping[str, Any], page: str | None) -> None:
    from weaktag.evaluation.changes import summary, titles
    from weaktag.evaluation.provenance import shown_value

    if compared["gold"]:
        rows = [[side.upper(), compared[f"run_{side}"], *_measures(compared[f"scores_{side}"])] for side in "ab"]
        print_table([["", "", *_HEADINGS], *rows], left=2)
    say(summary(compared))
    for kind, title in titles(compared).items():
        groups = compared[kind]
        say(f"\n{sum(group['count'] for group in groups):,} {title}{':' * bool(groups)}")
        for group in groups[:_STRINGS]:
            types = f"{group['was']} to {group['label']}" if "was" in group else group["label"]
            say(f"{group['count']:>6,}  {group['text'][:60]!r} ({types})  {' '.join(group['why'])}".rstrip())
        if others := len(groups[_STRINGS:]):
            say(f"        and {counted(others, 'more string')}")
    differences = compared["differences"]
    rows = [[row["name"], shown_value(row["a"]), shown_value(row["b"])] for row in differences["settings"] or ()]
    terms = differences["terms"] or []
    rows += [[f"term {it['term'][:40]!r}", shown_value(it["a"]), shown_value(it["b"])] for it in terms[:_STRINGS]]
    if rows:
        print_table([["What differed", "A", "B"], *rows], left=3)
    else:
        print()
    lists = {"term": terms, "clean sentence": differences["clean"]}
    if differing := [counted(len(items), noun) for noun, items in lists.items() if items]:
        say(f"The runs differ in {' and '.join(differing)}.")
    for notice in compared["notices"]:
        say(notice)
    say(f"Read {page}." if page else "Add -o compare.html for a page with every change in its sentences.")


def print_audit(audit: "Audit") -> None:
    result = audit.result
    print_sources(result["labels"]["sources"])
    lists = {
        "suspect labels": ("suspect_labels", "text"),
        "missed entities": ("missed_entities", "text"),
        "doubtful terms": ("harmful_terms", "term"),
        "new terms": ("new_terms", "term"),
    }
    print()
    for title, (name, field) in lists.items():
        first = list(dict.fromkeys(item[field] for item in result[name]))[:4]
        say(f"{result['totals'][name]:>8,} {title}{': ' if first else ''}{', '.join(map(repr, first))}")
    say(f"{result['totals']['sentences']:>8,} sentences to annotate\n")
    for notice in result["notices"]:
        say(notice)
    for warning in result["warnings"]:
        say(f"Warning: {warning}")
    say(f"Read {_shown(audit.folder / 'audit.html')}.")
    say(f"Next: edit {_shown(audit.folder / 'dictionary.tsv')} and pass it to --dictionary;")
    say(f"      correct {_shown(audit.folder / result['annotate'])} in your annotation tool and pass it to --clean.")


def print_sweep(sweep: "Sweep") -> None:
    summary = sweep.summary
    if "table" in summary:
        _print_grid(summary["table"])
    else:
        _print_leaders(summary["leaderboard"])
        _print_best(summary["best"])
    trials = ", ".join(f"{count} {status}" for status, count in summary["trials"].items())
    shared = (f"{role} {count['distinct']} for {count['uses']} uses" for role, count in summary["fits"].items())
    say(f"Trials: {trials}. Distinct fits: {', '.join(shared)}.")
    say(f"Saved in {_shown(sweep.folder)}. `weaktag ui` compares the trials.")
    if "best" in summary:
        say(f"Next: weaktag tag {_shown(sweep.folder / 'best')} FILE")
    elif (sweep.folder / "table.md").exists():
        say("For a paper: table.md, table.tex and table.csv, made from results.jsonl.")


def _print_leaders(board: Sequence[Mapping[str, Any]]) -> None:
    rows = [
        [
            f"{rank}{'=' if row['tied'] else ''}",
            f"#{row['trial']}",
            row["description"],
            _percent(row["dev_f1"]),
            " to ".join(map(_percent, row["interval"])),
        ]
        for rank, row in enumerate(board[:_LEADERS], 1)
    ]
    print_table([["rank", "trial", "settings", "dev F1", "95% interval"], *rows], left=3)
    if tied := sum(row["tied"] for row in board):
        say(
            f"= {tied} of the other {len(board) - 1} finished trials cannot be told apart from the first on this dev "
            "set."
        )


def _print_best(best: Mapping[str, Any]) -> None:
    seeds = ", ".join(str(run["seed"]) for run in best["runs"])
    say(f"The winner, #{best['trial']}, trained with the seeds {seeds} (mean ± standard deviation):")
    rows = []
    for split in ("dev", "test"):
        if split in best:
            named = {"dictionary alone": best["dictionary"][split], "tagger": best[split]}
            rows += [[split, name, *_spreads(part)] for name, part in named.items()]
    print_table([["", "", *_HEADINGS], *rows], left=2)
    for warning in best["warnings"]:
        say(f"Warning: {warning}")


def _print_grid(table: Sequence[Mapping[str, Any]]) -> None:
    split = "test" if any("test" in row for row in table) else "dev"
    rows = [
        [
            row["data"],
            row["description"],
            str(len(row["trials"])),
            *_marked(row, split),
            *([_marked(row, "dev")[-1]] if split == "test" else []),
            _spreads(row["dictionary"].get(split, {}))[-1],
        ]
        for row in table
    ]
    headings = [*(f"{split} {name}" for name in _HEADINGS), *(["dev F1"] if split == "test" else []), "dictionary F1"]
    print_table([["data", "settings", "seeds", *headings], *rows], left=2)
    few = {(row["data"], name): count for row in table for name, count in row.get("few_entities", {}).items()}
    for (data, name), count in few.items():
        say(f"§ The {name} set of {data} has only {count} {'entity' if count == 1 else 'entities'}.")
    for row in table:
        for warning in row["warnings"]:
            say(f"Warning: {row['description']} on {row['data']}: {warning}")


def _marked(row: Mapping[str, Any], split: str) -> list[str]:
    *others, f1 = _spreads(row.get(split, {}))
    return [*others, f1 + " §" * (split in row.get("few_entities", ()))]


def _f1(scores: Mapping[str, Any]) -> float:
    return scores["strict"]["f1"] if "strict" in scores else 0.0


def _measures(scores: Mapping[str, Any]) -> list[str]:
    if "strict" in scores:
        return [_percent(scores["strict"][name]) for name in _MEASURES]
    return ["-", _percent(scores["known"]["recall"]), "-"]


def _spreads(measures: Mapping[str, Mapping[str, float | None]]) -> list[str]:
    cells = []
    for part in (measures.get("precision"), measures.get("recall") or measures.get("known_recall"), measures.get("f1")):
        spread = f" ± {_percent(part['std'])}" if part and part["std"] else ""
        cells.append(_percent(part["mean"]) + spread if part else "-")
    return cells


def _percent(share: Any, digits: int = 1) -> str:
    return f"{100 * share:.{digits}f}"


def _shown(path: Path) -> str:
    return shlex.quote(str(relative(path)))
