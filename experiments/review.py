"""Simulate a user of `weaktag review` from gold labels, and plot F1 against the words that she has read.

review.py wikigold -o curves                      every strategy, on the validation sentences
review.py bc5cdr --strategy mix --split test ...  one of them, on the test sentences
"""

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import mean, stdev
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import typer

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.cli import options as o
from weaktag.cli import quieten_libraries
from weaktag.cli.tables import print_table
from weaktag.datasets.benchmarks import BENCHMARKS, load
from weaktag.datasets.corpus import NOT_AN_ENTITY, Corpus, Span
from weaktag.datasets.options import NONE, sources_of
from weaktag.evaluation.excerpts import overlapping
from weaktag.evaluation.scores import score
from weaktag.platform.execution.runners import open_runner
from weaktag.platform.execution.store import Store
from weaktag.platform.runs.attempts import attempt, task_for
from weaktag.platform.runs.train import Recipe
from weaktag.review.answers import Kind
from weaktag.review.questions import MIX
from weaktag.review.session import Reply, Session, open_session

STRATEGIES: dict[str, Sequence[Kind]] = {
    "chosen": ["sentence"],
    "random": [],
    "terms": ["term"],
    "mix": list(MIX),
    "alone": ["sentence"],
}
"""What each asks. `alone` has the chosen sentences, and scores a tagger that learns from nothing else."""
_AGREEING = 0.8
"""The share of a term's examples that must agree, or else the answer is "it depends"."""
app = typer.Typer(add_completion=False)


@dataclass(frozen=True)
class Point:
    strategy: str
    seed: int
    answers: int
    words: int
    f1: float
    seconds: float
    """Of the round's retraining, less whatever the store already had."""


class User:
    """Knows the gold labels of what she is shown, and makes no mistake."""

    def __init__(self, session: Session, gold: Sequence[Span]) -> None:
        self._session, self._gold, self.words = session, gold, 0

    def answer(self, question: dict[str, Any]) -> None:
        reply, text = Reply(question["kind"], question["text"]), self._session.text
        if reply.kind == "term":
            self.words += sum(len("".join(example.values()).split()) for example in question["examples"])
            examples = self._session.questions.examples(reply.text, self._session.model)
            [(label, count)] = Counter(map(self._type, examples)).most_common(1)
            self._session.answer(replace(reply, type=label if count >= _AGREEING * len(examples) else None))
        else:
            self.words += len(question["words"])
            whole = text.sentence(text.numbers[reply.text])
            gold = [it for it in overlapping(self._gold, whole.start, whole.end) if it.label in text.whole.types]
            spans = tuple((it.start - whole.start, it.end - whole.start, it.label) for it in gold)
            self._session.answer(replace(reply, spans=spans))

    def _type(self, match: Span) -> str | None:
        if not (touched := overlapping(self._gold, match.start, match.end)):
            return NOT_AN_ENTITY
        exact = (touched[0].start, touched[0].end) == (match.start, match.end)
        return touched[0].label if exact and touched[0].label in self._session.text.whole.types else None


def simulate(
    session: Session, gold: Sequence[Span], scored: Corpus, strategy: str, answers: int, every: int
) -> Iterator[Point]:
    """A point before any answer, and one after each round of `every` answers. `scored` reaches no algorithm."""
    user, text, seed, given = User(session, gold), session.text, session.recipe.seed, 0
    free = sorted(set(text.numbers.values()) - set(text.scoring))
    drawn = (session.question("sentence", text.texts[it]) for it in np.random.default_rng(seed).permutation(free))
    while True:
        began = time.monotonic()
        tagger = session.retrain().tagger
        seconds = time.monotonic() - began
        found = _alone(session, scored) if strategy == "alone" else tagger.entities(scored.sentences, cache=True)
        yield Point(strategy, seed, given, user.words, 100 * score(scored, found)["strict"]["f1"], seconds)
        before = given
        while given < min(answers, before + every):
            question = next(drawn, None) if strategy == "random" else session.next_question(STRATEGIES[strategy])
            if question is None:
                break
            user.answer(question)
            given += 1
        if given == before:
            return


def _alone(session: Session, scored: Corpus) -> Sequence[Span]:
    placed = filter(None, (session.text.placed(saved.answer) for saved in session.log.current.values()))
    clean = Corpus.of((session.text.record(*each) for each in placed), complete=True)
    if not clean.entities:
        return []
    shared = {name: value for name, value in session.recipe.settings.items() if name in ("encoder", "steps")}
    algorithm = make_algorithm("simple", {**shared, "layers": 0, "decoder": "crf"})
    data = replace(session.data, train=clean)
    with open_runner("local", Store()) as runner:
        task = task_for(algorithm, data, session.recipe.seed, runner.device)
        return attempt("simple", algorithm, task, data, runner, Store()).entities(scored.sentences)


@app.command(help=__doc__)
def main(
    benchmark: str,
    output: Annotated[Path, typer.Option("-o", "--output", help="A folder for points.jsonl and curves.png.")],
    strategy: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(STRATEGIES)}. Repeat it.")] = None,
    split: Annotated[str, typer.Option(help="What is scored: valid, or at the very end test.")] = "valid",
    answers: Annotated[int, typer.Option(min=1)] = 100,
    every: Annotated[int, typer.Option(min=1, help="The answers in a round.")] = 20,
    seeds: Annotated[int, typer.Option(min=1, help="How many, from 0.")] = 3,
    settings: o.Settings = None,
) -> None:
    if benchmark not in BENCHMARKS or not set(strategy or ()) <= STRATEGIES.keys():
        raise typer.BadParameter(f"Give one of {', '.join(BENCHMARKS)}, and strategies of {', '.join(STRATEGIES)}.")
    known, scored = BENCHMARKS[benchmark], load(f"{benchmark}:{split}")
    given = {"dictionary": benchmark} if known.dictionary_files else {"labels": benchmark} if known.sources else {}
    sources, points = sources_of(benchmark, dev=NONE, test=NONE, **given), []
    output.mkdir(parents=True, exist_ok=True)
    with (output / "points.jsonl").open("w", buffering=1) as file:
        for seed, name in ((seed, name) for seed in range(seeds) for name in strategy or STRATEGIES):
            recipe = Recipe(None, o.parse_settings(settings), seed)
            with TemporaryDirectory() as folder, open_session(sources, recipe, folder) as session:
                if session.data.hidden is None or session.text.corpus is not session.text.whole:
                    raise typer.BadParameter(f"{benchmark} has no gold training labels, or is reviewed on a sample.")
                for point in simulate(session, session.data.hidden, scored, name, answers, every):
                    points.append(point)
                    file.write(json.dumps(asdict(point)) + "\n")
    report(points, f"{benchmark}:{split}", output / "curves.png")


def report(points: Sequence[Point], title: str, picture: Path) -> None:
    """Means over the seeds, as a table and as a plot."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes, rows = figure.subplots(), []
    for name in dict.fromkeys(point.strategy for point in points):
        own = [point for point in points if point.strategy == name]
        rounds = [[it for it in own if it.answers == count] for count in sorted({it.answers for it in own})]
        words, f1 = ([mean(getattr(it, field) for it in each) for each in rounds] for field in ("words", "f1"))
        axes.plot(words, f1, marker="o", label=name)
        for each, read, average in zip(rounds, words, f1, strict=True):
            spread = f" ± {stdev(it.f1 for it in each):.1f}" if len(each) > 1 else ""
            seconds = mean(it.seconds for it in each)
            rows.append([name, str(each[0].answers), f"{read:,.0f}", f"{average:.1f}{spread}", f"{seconds:.0f}"])
    axes.set(xlabel="Words read", ylabel="Strict F1", title=title)
    axes.legend()
    figure.savefig(picture, dpi=130)
    print_table([[title, "answers", "words", "F1", "seconds"], *rows])


if __name__ == "__main__":
    quieten_libraries()
    app()
