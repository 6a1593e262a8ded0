"""Simulate a user of `weaktag review` from gold labels, and plot F1 against the words that she has read.

review.py run wikigold -o points.jsonl                     every strategy, scored on the validation sentences
review.py run forum --seed 1 --split test -o points.jsonl  at the very end, on the test sentences
review.py report points.jsonl --picture curves.png
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import mean, stdev
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import typer

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.cli import quieten_libraries
from weaktag.cli.tables import print_table
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.files import read_corpus
from weaktag.datasets.spans import NOT_AN_ENTITY, Span, Spans
from weaktag.evaluation.scores import score
from weaktag.models.hardware import default_device
from weaktag.options import NONE, DataOptions, TrainingOptions, parse_settings
from weaktag.platform.attempts import attempt, task_for
from weaktag.platform.runners import open_runner
from weaktag.platform.store import Store
from weaktag.review.answers import Kind
from weaktag.review.learning import Learner
from weaktag.review.questions import MIX
from weaktag.review.session import Reply, Session
from weaktag.sources.dictionaries.dictionary import Dictionary
from weaktag.sources.preparation import Data, prepare

CORPORA = {"wikigold": "Wikigold", "bc5cdr": "BC5CDR", "forum": "Forum posts"}
STRATEGIES = {
    "chosen": "Chosen sentences",
    "random": "Random sentences",
    "terms": "Terms",
    "mix": "The page's mix",
    "alone": "The chosen sentences, without weak labels",
    "finished": "The chosen sentences, after Finish",
}
_ASKED: dict[str, Sequence[Kind]] = {"chosen": ["sentence"], "random": [], "terms": ["term"], "mix": list(MIX)}
_AGREEING = 0.8
"""The share of a term's examples that must agree, or else the answer is "it depends"."""
_ALONE_STEPS = 150
_MOST_SCORED = 1200
"""Of a benchmark's sentences, the first so many are scored. Only BC5CDR has more."""
app = typer.Typer(add_completion=False, help=__doc__)


@dataclass(frozen=True)
class Point:
    strategy: str
    budget: int
    """The user has read as many words as this many chosen sentences have."""
    answers: int
    words: int
    f1: float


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
            gold = [it for it in Spans(self._gold).overlapping(whole.start, whole.end) if it.label in text.whole.types]
            within = [it for it in gold if whole.start <= it.start and it.end <= whole.end]
            spans = tuple((it.start - whole.start, it.end - whole.start, it.label) for it in within)
            self._session.answer(replace(reply, spans=spans))

    def _type(self, match: Span) -> str | None:
        if not (touched := Spans(self._gold).overlapping(match.start, match.end)):
            return NOT_AN_ENTITY
        exact = (touched[0].start, touched[0].end) == (match.start, match.end)
        return touched[0].label if exact and touched[0].label in self._session.text.whole.types else None


def corpus_of(name: str, split: str) -> tuple[Data, Corpus]:
    """The weakly labelled text with its gold entities as `hidden`, and the sentences to score."""
    name = "forum-drugs" if name == "forum" else name
    data = prepare(DataOptions.of(name, dev=NONE, test=NONE, dictionary=None if name == "wikigold" else name))
    return data, read_corpus(f"{name}:{split}", complete=True).slice(0, _MOST_SCORED).for_scoring()


@contextmanager
def new_session(data: Data, recipe: TrainingOptions) -> Iterator[tuple[Session, User]]:
    assert data.hidden is not None
    with TemporaryDirectory() as folder:
        session = Session(data, Dictionary({}), recipe, Path(folder))
        yield session, User(session, data.hidden)


def simulate(
    data: Data, recipe: TrainingOptions, scored: Corpus, strategies: Sequence[str], budgets: Sequence[int]
) -> Iterator[Point]:
    """The chosen sentences come first, and the other strategies read as many words. `scored` reaches no algorithm."""

    def point(strategy: str, budget: int, found: Sequence[Span]) -> Point:
        f1 = round(100 * score(scored, found)["strict"]["f1"], 2)
        return Point(strategy, budget, len(session.log.current), user.words, f1)

    words: dict[int, int] = {}
    for name in ("chosen", *(it for it in strategies if it in _ASKED and it != "chosen")):
        with new_session(data, recipe) as (session, user):
            ask = asker(session, name)
            for budget in (0, *budgets):
                while len(session.log.current) < budget if name == "chosen" else user.words < words[budget]:
                    if (question := ask()) is None:
                        break
                    user.answer(question)
                words.setdefault(budget, user.words)
                session.retrain()
                learner = session.learner
                assert isinstance(learner, Learner) and learner.tagger is not None
                yield point(name, budget, learner.tagger.entities(scored.sentences, cache=True))
                if name == "chosen" and "alone" in strategies and budget:
                    yield point("alone", budget, _alone(session, scored))
            if name == "chosen" and "finished" in strategies:
                assert isinstance(learner, Learner)
                answered = session.answered_data()
                yield point(
                    "finished", budgets[-1], _found("auto", learner.finishing_recipe(answered), answered, scored)
                )


def asker(session: Session, strategy: str) -> Callable[[], dict[str, Any] | None]:
    if strategy != "random":
        return lambda: session.next_question(_ASKED[strategy])
    text = session.text
    order = np.random.default_rng(session.recipe.seed).permutation(sorted({*text.numbers.values()} - {*text.scoring}))
    drawn = (session.question("sentence", text.texts[number]) for number in order)
    return lambda: next(drawn, None)


def _alone(session: Session, scored: Corpus) -> Sequence[Span]:
    if (clean := session.answered_data().clean) is None:
        return []
    shared = {name: value for name, value in session.recipe.settings.items() if name in ("encoder", "steps")}
    recipe = TrainingOptions.of(
        seed=session.recipe.seed, settings={"steps": _ALONE_STEPS, "layers": 0, "decoder": "crf", **shared}
    )
    return _found("simple", recipe, replace(session.data, train=clean), scored)


def _found(name: str, recipe: TrainingOptions, data: Data, scored: Corpus) -> Sequence[Span]:
    algorithm, store = make_algorithm(name, recipe.settings), Store()
    with open_runner("local", store) as runner:
        task = task_for(algorithm, data, recipe.seed, runner.device)
        return attempt(name, algorithm, task, data, runner, store).entities(scored.sentences)


@app.command()
def run(
    corpus: Annotated[str, typer.Argument(help=f"One of {', '.join(CORPORA)}.")],
    output: Annotated[Path, typer.Option("-o", "--output", help="Each point is appended to it as a line of JSON.")],
    strategy: Annotated[list[str] | None, typer.Option(help=f"Of {', '.join(STRATEGIES)}. Repeat it.")] = None,
    split: Annotated[str, typer.Option(help="What is scored: valid, or at the very end test.")] = "valid",
    rounds: Annotated[str, typer.Option(help="After how many chosen sentences a round comes.")] = "10,20,50,100",
    seed: Annotated[list[int] | None, typer.Option(help="Repeat it. By default 0, 1 and 2.")] = None,
    settings: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    """Answer from the gold labels, and score the model of each round."""
    if corpus not in CORPORA or split not in ("valid", "test") or not set(strategy or ()) <= STRATEGIES.keys():
        raise typer.BadParameter("The corpus, the split or a strategy is unknown. See --help.")
    (data, scored), given = corpus_of(corpus, split), parse_settings(settings)
    budgets = sorted(map(int, rounds.split(",")))
    for number in seed or range(3):
        about = {"corpus": corpus, "split": split, "seed": number}
        recipe = TrainingOptions.of(settings={"cuda_graphs": True, **given}, seed=number)
        for point in simulate(data, recipe, scored, strategy or list(STRATEGIES), budgets):
            with output.open("a") as file:
                print(json.dumps(about | asdict(point) | {"device": default_device(), "settings": given}), file=file)


@app.command()
def report(points: Path, picture: Annotated[Path, typer.Option(help="Where the plot goes.")]) -> None:
    """Print the mean and the standard deviation over the seeds, and plot the means."""
    from matplotlib.figure import Figure

    groups: dict[tuple[str, str], dict[str, dict[int, dict[int, Any]]]] = {}
    for point in map(json.loads, points.read_text().splitlines()):
        curves = groups.setdefault((point["corpus"], point["split"]), {})
        curves.setdefault(point["strategy"], {}).setdefault(point["budget"], {})[point["seed"]] = point
    figure = Figure(figsize=(max(7, 3.8 * len(groups)), 4), layout="constrained")
    for axes, ((corpus, split), curves) in zip(
        figure.subplots(1, len(groups), squeeze=False)[0], groups.items(), strict=True
    ):
        title, budgets = f"{CORPORA[corpus]}, {split}", sorted(curves["chosen"])
        rows = [
            [title, *map(str, budgets)],
            ["Words", *(f"{_mean(curves['chosen'][it], 'words'):,.0f}" for it in budgets)],
        ]
        for colour, name in enumerate(STRATEGIES):
            if curve := curves.get(name):
                words, f1 = ([_mean(curve[it], field) for it in sorted(curve)] for field in ("words", "f1"))
                axes.plot(words, f1, marker="o" if len(curve) > 1 else "*", color=f"C{colour}", label=STRATEGIES[name])
                rows.append([STRATEGIES[name], *(_cell(_f1s(curve[it])) if it in curve else "" for it in budgets)])
        if random := curves.get("random"):
            rows.append(["Chosen less random", *(_cell(_margins(curves["chosen"][it], random[it])) for it in budgets)])
        axes.set(xlabel="Words read", ylabel="Strict F1", title=title)
        axes.grid(alpha=0.3)
        print_table(rows)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(picture, dpi=110)


def _mean(by_seed: dict[int, Any], field: str) -> float:
    return mean(point[field] for point in by_seed.values())


def _f1s(by_seed: dict[int, Any]) -> list[float]:
    return [point["f1"] for point in by_seed.values()]


def _margins(one: dict[int, Any], other: dict[int, Any]) -> list[float]:
    """Seed by seed, since both start from that seed's voters."""
    return [one[seed]["f1"] - other[seed]["f1"] for seed in one.keys() & other.keys()]


def _cell(values: Sequence[float]) -> str:
    return f"{mean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


if __name__ == "__main__":
    quieten_libraries()
    app()
