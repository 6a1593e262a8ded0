"""Measure the audit on benchmarks whose gold training labels are known. docs/results.md defines the measures.

audit.py ranking wikigold conll03-kb bc5cdr   are the first hundred findings right?
audit.py accept wikigold                      does accepting them improve the next run?
audit.py sentences wikigold                   do the chosen sentences beat random ones?
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import mean, stdev
from typing import Annotated

import numpy as np
import typer

from weaktag.algorithms.catalogue import make_algorithm
from weaktag.algorithms.cupul import audit_votes
from weaktag.cli import quieten_libraries
from weaktag.cli.tables import print_table
from weaktag.datasets.benchmarks import BENCHMARKS, load
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.spans import Span, Spans
from weaktag.evaluation.audit import Findings, Term, examine
from weaktag.evaluation.scores import score
from weaktag.evaluation.votes import Votes
from weaktag.options import NONE, DataOptions, parse_settings
from weaktag.platform.attempts import attempt, task_for
from weaktag.platform.runners import StoreRunner, open_runner
from weaktag.platform.store import Store
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.dictionaries.dictionary import Dictionary
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.preparation import Data, prepare

TOP = 100
SCORED_SENTENCES = 1000
Settings = Annotated[list[str] | None, typer.Option("--set")]
Seeds = Annotated[int, typer.Option(help="How many seeds, from 0.")]
app = typer.Typer(help=__doc__, add_completion=False)


@dataclass(frozen=True)
class Audited:
    data: Data
    gold: Sequence[Span]
    votes: Votes
    findings: Findings
    runner: StoreRunner

    def exact(self, span: Span) -> bool:
        same = (gold for gold in self.touching(span) if (gold.start, gold.end) == (span.start, span.end))
        return any(gold.label in span.labels for gold in same)

    def near(self, span: Span) -> bool:
        return any(gold.label in span.labels for gold in self.touching(span))

    def touching(self, span: Span) -> Sequence[Span]:
        return Spans(self.gold).overlapping(span.start, span.end)

    def mostly(self, terms: Sequence[Term], judge: Callable[[Span], bool]) -> list[bool]:
        """For each term, whether more than half of its matches pass."""
        return [2 * sum(map(judge, term.spans)) > len(term.spans) for term in terms]

    def f1(self, algorithm: str, settings: Mapping[str, str], seed: int, train: Corpus, dev: Corpus | None) -> float:
        """Of a run on other labels, on validation sentences that no run is given."""
        test = load(f"{self.data.options.input}:holdout").slice(0, SCORED_SENTENCES)
        data, chosen = replace(self.data, train=train, dev=dev, test=test), make_algorithm(algorithm, settings)
        made = attempt(algorithm, chosen, task_for(chosen, data, seed, self.runner.device), data, self.runner, Store())
        assert made.test_entities is not None
        return 100 * score(test, made.test_entities)["strict"]["f1"]


@contextmanager
def audited(name: str, seed: int, settings: Settings, sentences: int = 30) -> Iterator[Audited]:
    """As `weaktag audit NAME`, with the benchmark's dictionary if it has one. Of `settings` it takes only the bias."""
    bias = parse_settings(settings).get("outside_bias")
    sources = DataOptions.of(name, dictionary=name if BENCHMARKS[name].dictionary_files else None, test=NONE)
    chosen = SourceSet(sources, seed=seed)
    dictionary = chosen.dictionary
    data = prepare(sources, seed, chosen)
    if data.hidden is None:
        raise typer.BadParameter(f"{name} has no gold training labels.")
    with open_runner("auto", Store()) as runner:
        votes = audit_votes({"outside_bias": bias}, data, seed, runner, runner.device).votes
        yield Audited(data, data.hidden, votes, examine(votes, sentences, dictionary=dictionary), runner)


@app.command()
def ranking(benchmarks: list[str], settings: Settings = None, seeds: Seeds = 1) -> None:
    for name in benchmarks:
        table = defaultdict(list)
        for seed in range(seeds):
            with audited(name, seed, settings) as audit:
                for row, verdicts in _rankings(audit):
                    table[row].append((100 * mean(verdicts or [0]), len(verdicts)))
        rows = [[row, _spread([share for share, _ in runs]), f"{runs[0][1]:,}"] for row, runs in table.items()]
        print_table([[name, "%", "of"], *rows])


def _rankings(audit: Audited) -> Iterator[tuple[str, list[bool]]]:
    votes, findings, labels = audit.votes, audit.findings, audit.data.train.entities
    quality = _cleanlab(votes)
    judges: list[tuple[str, Sequence[Span], Sequence[Span], Callable[[Span], bool]]] = [
        ("suspect, wrong", [s.span for s in findings.suspects], labels, lambda span: not audit.exact(span)),
        ("suspect, wrong beyond boundaries", [s.span for s in findings.suspects], labels, lambda s: not audit.near(s)),
        ("missed, real", findings.missed, findings.missed, audit.exact),
        ("missed, touches an entity", findings.missed, findings.missed, lambda span: bool(audit.touching(span))),
    ]
    for measure, ranked, pool, judge in judges:
        in_order = sorted(pool, key=lambda span: span.start)
        theirs = sorted(in_order, key=lambda span: quality[span.start : span.end].min())
        for name, spans in (("audit", ranked), ("cleanlab", theirs)):
            firsts = {(votes.key(span), span.label): span for span in reversed(spans)}
            distinct = [span for span in spans if firsts[votes.key(span), span.label] is span]
            yield f"{measure}: {name}", list(map(judge, spans[:TOP]))
            yield f"{measure}: {name}, distinct strings", list(map(judge, distinct[:TOP]))
        yield f"{measure}: chance", list(map(judge, pool))
    advice = findings.advice
    marked = [term for term in advice.harmful if advice.recommendation(term) == "remove"]
    for name, terms in (("first 20", advice.harmful[:20]), ("marked", marked), ("chance", [*advice.known.values()])):
        yield f"terms, harmful: {name}", audit.mostly(terms, lambda span: not audit.near(span))
    yield "terms, new and right", audit.mostly(advice.new, audit.exact)


def _cleanlab(votes: Votes) -> np.ndarray:
    """[words]: cleanlab's quality of each word's label, from the same probabilities."""
    from cleanlab.token_classification.rank import get_label_quality_scores

    cuts = votes.corpus.sentences.bounds[1:-1]
    labels = [sentence.tolist() for sentence in np.split(votes.labelled, cuts)]
    _, by_sentence = get_label_quality_scores(labels, np.split(votes.probabilities, cuts))
    return np.concatenate([scores.to_numpy() for scores in by_sentence])


@app.command()
def accept(benchmark: str, algorithm: str = "auto", settings: Settings = None, seeds: Seeds = 1) -> None:
    """One audit, and then a run without a dev set for each seed and each way of taking its advice."""
    with audited(benchmark, 0, settings) as audit:
        train, rows = audit.data.train, []
        variants: dict[str, Sequence[Span]] = {"as they were": train.entities}
        if audit.data.dictionary:
            variants["dictionary.tsv, all of the advice"] = _rematched(audit, reviewed=False)
            variants["dictionary.tsv, right rows only"] = _rematched(audit, reviewed=True)
        else:
            variants[f"right suggestions of the first {TOP} + {TOP}"] = _mended(audit, TOP)
            variants["all right suggestions"] = _mended(audit, None)
        gold = train.with_entities(audit.gold, complete=True)
        for name, labels in variants.items():
            corpus = train.with_entities(labels, complete=False)
            runs = [audit.f1(algorithm, parse_settings(settings), s, corpus, None) for s in range(seeds)]
            rows.append([name, f"{100 * score(gold, labels)['strict']['f1']:.1f}", _spread(runs)])
        print_table([[f"{benchmark}'s labels", "their F1", f"{algorithm}'s F1"], *rows])


def _mended(audit: Audited, top: int | None) -> list[Span]:
    """The labels after someone who knows the gold has said yes or no to each suggestion, and done nothing else."""
    labels = {span.start: span for span in audit.data.train.entities}
    right = [span for span in audit.findings.missed[:top] if audit.exact(span)]
    for suspect in audit.findings.suspects[:top]:
        if suspect.reason == "no entity" and not audit.touching(suspect.span):
            del labels[suspect.span.start]
        elif suspect.suggestion and audit.exact(suspect.suggestion):
            right.append(suspect.suggestion)
    added = Spans({Span(span.start, span.end, span.label) for span in right})
    kept = [span for span in labels.values() if not added.overlapping(span.start, span.end)]
    return sorted([*kept, *added], key=lambda span: span.start)


def _rematched(audit: Audited, *, reviewed: bool) -> list[Span]:
    advice = audit.findings.advice
    removed, added = [term for term in advice.harmful if advice.recommendation(term) == "remove"], advice.new
    if reviewed:
        removed = [
            t for t, fine in zip(advice.harmful, audit.mostly(advice.harmful, audit.near), strict=True) if not fine
        ]
        added = [term for term, right in zip(added, audit.mostly(added, audit.exact), strict=True) if right]
    entries = {(term, label) for term, types in advice.dictionary.terms.items() for label in types}
    entries = entries - {(term.term, term.type) for term in removed} | {(term.term, term.type) for term in added}
    return Matcher(Dictionary.of(entries)).entities(audit.data.train.sentences)


@app.command()
def sentences(benchmark: str, count: int = 30, settings: Settings = None, seeds: Seeds = 3) -> None:
    """One audit, and then `auto` with gold labels for its sentences, or for as many drawn anew for each seed."""
    with audited(benchmark, 0, settings, count) as audit:
        train, table = audit.data.train, defaultdict(list)
        for seed in range(seeds):
            drawn = np.random.default_rng(seed).choice(len(train.sentences), count, replace=False).tolist()
            for name, numbers in (("chosen", audit.findings.sentences), ("random", drawn)):
                dev = Corpus.of((audit.findings.excerpts.record(n, audit.gold) for n in numbers), complete=True)
                f1 = audit.f1("auto", parse_settings(settings), seed, train, dev)
                table[name].append((dev.sentences.word_count, len(dev.entities), f1))
        rows = [[name, *map(_spread, zip(*runs, strict=True))] for name, runs in table.items()]
        print_table([[f"{count} sentences of {benchmark}", "words", "entities", "auto's F1"], *rows])


def _spread(values: Sequence[float]) -> str:
    return f"{mean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")


if __name__ == "__main__":
    quieten_libraries()
    app()
