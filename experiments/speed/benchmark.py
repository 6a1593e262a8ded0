"""Time the commands and the Python entries on one sentence and on a million words, and the endpoint under load.

    python experiments/speed/benchmark.py [--before CHECKOUT] [--only NAME...]

It prints Markdown. Each figure is the CPU time of a new process with one thread: all of it for a command, and the call
alone for Python. With --before, another checkout of weaktag takes turns with this one, on the same files and run.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
_PYTHON = """import json, time, weaktag
from weaktag import label, load, score
texts = open("{text}", encoding="utf-8").read().splitlines()
gold, predicted = (list(map(json.loads, open(name, encoding="utf-8"))) for name in ("{gold}", "{predicted}"))
%s
began = time.process_time()
%s
print(time.process_time() - began)"""


class Case(NamedTuple):
    name: str
    arguments: list[str]
    """Python's. `{text}`, `{gold}`, `{columns}` and `{predicted}` stand for files with the same sentences."""
    share: int = 1
    """An encoder is slow, so the large text is this many times smaller."""
    forget: bool = False
    """Caches are emptied first. In other cases the first run, on one sentence, fills them and does not count."""


def command(name: str, line: str, share: int = 1, forget: bool = False) -> Case:
    return Case(name, ["-m", "weaktag", *line.split()], share, forget)


def python(name: str, call: str, share: int = 1, first: str = "") -> Case:
    return Case(name, ["-c", _PYTHON % (first, call)], share)


_TINY = "tagger = load('{tiny}'); tagger.tag('Ready.')"
CASES = [
    command("convert", "convert {gold} --to conll"),
    command("score", "score {gold} {predicted}"),
    command("score, CoNLL", "score {columns} {predicted}"),
    command("label", "label {text} --dictionary terms.tsv"),
    command("label, many terms, first use", "label {text} --dictionary many.tsv", forget=True),
    command("label, many terms, second use", "label {text} --dictionary many.tsv"),
    command("label, one pattern", "label {text} --dictionary pattern.tsv"),
    command("label, 200 patterns", "label {text} --dictionary patterns.tsv"),
    command("tag, tiny", "tag {tiny} {text}"),
    command("tag, run", "tag run {text}", 300),
    command("compare, tiny", "compare {tiny} {tiny} {gold}", 10),
    command("train", "train {gold} --set layers=0 --runner local -o home/out", 300, forget=True),
    command("audit", "audit {gold} --set layers=0 --runner local -o home/out", 300, forget=True),
    command("export", "export run --format onnx -o home/out", 0, forget=True),
    python("weaktag.score", "score(gold, predicted)"),
    python("weaktag.label", "label(texts, dictionary='terms.tsv')"),
    python("weaktag.label, many terms", "label(texts, dictionary='many.tsv')"),
    python("weaktag.load, tiny", "load('{tiny}')", 0),
    python("Tagger.tag, tiny", "tagger.tag(texts)", first=_TINY),
    python("Tagger.tag, tiny, a sentence at a time", "for text in texts: tagger.tag(text)", 10, _TINY),
]


def environment(checkout: Path, work: Path) -> dict[str, str]:
    own = {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1", "WEAKTAG_HOME": str(work / "home")}
    return os.environ | own | {"MLFLOW_TRACKING_URI": "", "WEAKTAG_STORE": ""}


def tiny_of(checkout: Path) -> str:
    return "tiny" if checkout == CHECKOUT else "tiny-before"


def measured(case: Case, share: int, checkout: Path, work: Path) -> tuple[float, float] | None:
    """CPU seconds and the peak of memory in MB, or None if it fails, as a command does that the checkout lacks."""
    if case.forget:
        shutil.rmtree(work / "home", ignore_errors=True)
    files = {"text": "txt", "gold": "jsonl", "columns": "conll", "predicted": "predicted.jsonl"}
    names = {name: f"{share}.{ending}" for name, ending in files.items()} | {"tiny": tiny_of(checkout)}
    arguments = [argument.format(**names) for argument in case.arguments]
    with (work / "out.txt").open("w") as out, (work / "err.txt").open("w") as err:
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=work, env=environment(checkout, work), stdout=out, stderr=err
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        print(f"{case.name} in {checkout}: {(work / 'err.txt').read_text()[-200:].strip()}", file=sys.stderr)
        return None
    seconds = float((work / "out.txt").read_text()) if "-c" in arguments else usage.ru_utime + usage.ru_stime
    return seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def cell(case: Case, share: int, options: argparse.Namespace) -> str:
    """`share` is 0 for one sentence."""
    checkouts = [CHECKOUT, *filter(None, [options.before])]
    rounds = [[measured(case, share, it, options.work) for it in checkouts] for _ in range(options.rounds)]
    now, *before = (
        [median(part) for part in zip(*filter(None, each), strict=True)] for each in zip(*rounds, strict=True)
    )
    if not now:
        return ""
    return f"{now[0]:.3g} s, {now[1]:,.0f} MB" + "".join(f" ({it[0] / now[0]:.1f}×)" for it in before if it)


def prepare(options: argparse.Namespace) -> None:
    """In other processes, since a child inherits its parent's peak of memory. What is in --work is kept."""
    work, shares = options.work, sorted({case.share for case in CASES} | {0})
    work.mkdir(parents=True, exist_ok=True)
    sizes = [options.corpus, options.words, options.terms, *shares]
    subprocess.run([sys.executable, HERE / "inputs.py", *map(str, sizes)], cwd=work, check=True)
    # The earlier checkout trains the run, so that both can read it, and each exports its own student.
    steps = [("run", "train train.jsonl --set layers=0 --runner local", options.before or CHECKOUT)]
    steps += [(tiny_of(checkout), "export run --tiny", checkout) for checkout in (CHECKOUT, options.before) if checkout]
    for name, line, checkout in steps:
        if not (work / name).exists():
            arguments = [sys.executable, "-m", "weaktag", *line.split(), "-o", name]
            subprocess.run(arguments, cwd=work, env=environment(checkout, work), stdout=sys.stderr, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--before", type=lambda given: Path(given).resolve(), help="in brackets: its time over ours")
    parser.add_argument("--only", nargs="+", default=[""], metavar="NAME", help="the rows whose names start so")
    parser.add_argument("--corpus", default="conll03", help="a benchmark, repeated up to --words")
    parser.add_argument("--words", type=int, default=1_000_000)
    parser.add_argument("--terms", type=int, default=1_000_000, help="in the large dictionary")
    parser.add_argument("--rounds", type=int, default=1, help="figures are their medians")
    parser.add_argument("--seconds", type=float, default=60, help="for which the endpoint has 50 clients")
    parser.add_argument("--work", type=lambda given: Path(given).resolve(), default="runs/speed")
    options = parser.parse_args()
    prepare(options)
    print("| | One sentence | Words | On these |\n|---|---|---|---|")
    for case in (case for case in CASES if case.name.startswith(tuple(options.only))):
        if not case.forget:
            measured(case, 0, CHECKOUT, options.work)
        large = f"{options.words // case.share:,} | {cell(case, case.share, options)}" if case.share else "|"
        print(f"| {case.name} | {cell(case, 0, options)} | {large} |", flush=True)
    if "serve".startswith(tuple(options.only)):
        arguments = [sys.executable, str(HERE / "serving.py"), str(options.seconds)]
        subprocess.run(arguments, cwd=options.work, env=environment(CHECKOUT, options.work), check=True)


if __name__ == "__main__":
    main()
