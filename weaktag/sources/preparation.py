"""From the files that a user names to the corpora of a run. Nothing is trained here."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Corpus
from weaktag.datasets.files import ReadOptions, read_corpus
from weaktag.datasets.formats.input_file import suffix_of
from weaktag.datasets.in_memory import Input
from weaktag.datasets.spans import Span
from weaktag.datasets.tags import flat_corpus, keep_share
from weaktag.errors import WeaktagError
from weaktag.options import NONE, DataOptions
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.combining import lone_source, source_warnings
from weaktag.sources.dictionaries.matching import Lookup
from weaktag.sources.labelling import Labels
from weaktag.sources.source import INPUT

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, kw_only=True)
class Data:
    options: DataOptions
    train: Corpus
    dev: Corpus | None
    test: Corpus | None
    clean: Corpus | None = None
    """Annotated sentences to train on. With them, `dev` is only scored."""
    hidden: Sequence[Span] | None = None
    """The training text's gold entities, where they are known. They are for reports, never for an algorithm."""
    alone: Mapping[str, Sequence[Span]] = field(default_factory=dict)
    """What the dictionary, or the sources, alone find in `dev` and in `test`."""
    dictionary: Mapping[str, Any] | None = None
    """The dictionary's digest, and what it matched in the training text."""
    warnings: Sequence[str] = ()
    labelled_by: Sequence[Mapping[str, Any]] = ()
    """The sources of the training labels, as `labels.sources` has them."""

    @property
    def corpora(self) -> dict[str, Corpus]:
        named = {"train": self.train, "dev": self.dev, "test": self.test, "clean": self.clean}
        return {name: corpus for name, corpus in named.items() if corpus is not None}

    @property
    def distant(self) -> bool:
        """Whether the training labels come from sources, ours or a benchmark's."""
        found = benchmarks.find(self.options.input)
        return bool(self.options.given) or (found is not None and not found[0].is_complete(found[1]))

    @property
    def digests(self) -> dict[str, str]:
        """Equal for equal data, whatever files it came from."""
        digests = {name: corpus.digest for name, corpus in self.corpora.items()}
        if language := self.options.reading.splitter.language:  # The tagger keeps it.
            digests["language"] = language
        return digests | ({"dictionary": self.dictionary["digest"]} if self.dictionary else {})

    def as_json(self) -> dict[str, Any]:
        sizes = {
            name: {
                "sentences": len(corpus.sentences),
                "words": corpus.sentences.word_count,
                "entities": len(corpus.gold),
                "misfits": len(corpus.misfits),
                "types": list(corpus.types),
                "complete": corpus.complete,
            }
            for name, corpus in self.corpora.items()
        }
        return {"sources": self.options.as_json(), "digests": self.digests, **sizes, "dictionary": self.dictionary}


def prepare(options: DataOptions, seed: int = 0, sources: SourceSet | None = None) -> Data:
    """Read, label and check the data. `seed` decides what `keep_share` and `dictionary_share` keep.

    `sources` is for a caller that has already made the `SourceSet` of these options.
    """
    # The small files come first, so that a mistake in one is not found after a long read.
    sources = sources or SourceSet(options, options.reading.splitter, seed)
    dev = read_scoring_set(options, "dev", options.dev, partial=options.partial)
    test = read_scoring_set(options, "test", options.test, partial=options.partial_test)
    clean = read_scoring_set(options, "clean", options.clean)
    scored = {name: corpus for name, corpus in (("dev", dev), ("test", test)) if corpus is not None}
    train, hidden = _training_set(options, seed)
    labels = None
    if sources:
        labels = Labels(train.records(), sources, keep_labels=train.span_count > 0, clean=clean, scored=scored)
        train = labels.corpus()
        if len(sources) == 1 and sources.only_terms and labels.matched and labels.matched.is_empty:
            hint = "" if options.case == "ignore" else ", or try --case ignore"
            raise WeaktagError(f"{labels.matched.lines()[0]} Check that its terms occur in {options.input}{hint}.")
    if not train.entities:
        raise _nothing_to_learn(options, train)
    labelled_by = labels.sources if labels else [lone_source(INPUT, INPUT, train.span_count)]
    warnings = [*source_warnings(labelled_by), *_scoring_warnings(train, scored, clean)]
    for warning in warnings:
        log.warning(warning)
    matched = None
    if labels and labels.matched and sources.dictionary:
        matched = {"digest": sources.dictionary.digest, **labels.matched.as_json()}
    return Data(
        options=options,
        train=train,
        dev=dev,
        test=test,
        clean=clean,
        hidden=hidden,
        alone=_baselines(train, scored, labels.scored if labels else {}),
        dictionary=matched,
        warnings=warnings,
        labelled_by=labelled_by,
    )


def read_scoring_set(options: DataOptions, split: str, given: Input | None, *, partial: bool = False) -> Corpus | None:
    """A dev, test or clean set: the one given, or else the benchmark's own, split as `tag` would split it."""
    if given is None and (found := benchmarks.find(options.input)) and split in found[0].splits:
        given = f"{found[0].name}:{split}"
    if given is None or str(given).lower() == NONE:
        if partial:
            raise WeaktagError(f"The {split} set is marked as partial, but there is none. Give it with --{split}.")
        return None
    reading = options_for(given, options.input, options.reading, options.gold_column)
    corpus = read_gold(given, replace(reading, partial=partial)).for_scoring()
    if not corpus.gold:
        raise WeaktagError(f"The {split} set {given} has no labelled entity. Give annotated text.")
    return corpus


def options_for(file: Input, main: Input, options: ReadOptions, tag_column: int | str | None) -> ReadOptions:
    """A second file with the `main` file's extension is read like it, but its tags may be in another column."""
    alike = suffix_of(Path(str(file))) == suffix_of(Path(str(main))) and options.format != "text"
    options = options if alike else ReadOptions(splitter=options.splitter)
    return replace(options, tag_column=tag_column, partial=False, record=None)


def read_gold(file: Input, options: ReadOptions) -> Corpus:
    """Labels to score against. Their column has an option of its own, so that weak labels never pass for them."""
    try:
        return read_corpus(file, options, complete=True)
    except WeaktagError as error:
        raise WeaktagError(str(error).replace("--tag-column", "--gold-column")) from error


def incomplete_copy(file: Input, options: ReadOptions, share: float, seed: int) -> tuple[Corpus, Sequence[Span]]:
    """`--keep-share`: a complete corpus with only some of its entities, and all of them."""
    corpus = flat_corpus(read_corpus(file, options, complete=True), "the training labels")
    found = benchmarks.find(file)
    if not corpus.complete or not corpus.entities or (found and not found[0].is_complete(found[1])):
        fix = f"Use {found[0].name}:gold." if found and "gold" in found[0].splits else "Give fully annotated text."
        raise WeaktagError(f"--keep-share hides entities of a complete corpus, and {file} is not one. {fix}")
    return keep_share(corpus, share, seed), corpus.entities


def _nothing_to_learn(options: DataOptions, train: Corpus) -> WeaktagError:
    fix = "Give a list of terms with --dictionary, or a file with annotations."
    if options.given:
        fix = "See what the sources give with `weaktag label`."
    elif (found := benchmarks.find(options.input)) and found[0].sources:
        fix = f"Add --labels {found[0].name} for its sources."
    return WeaktagError(
        f"{options.input} has no labelled entity in its {len(train.sentences):,} sentences, so there is nothing "
        f"to learn from. {fix}"
    )


def _baselines(
    train: Corpus, scored: Mapping[str, Corpus], found: Mapping[str, Sequence[Span]]
) -> Mapping[str, Sequence[Span]]:
    """What the sources have `found` in each scored set. Where none has looked, the strings that `train` labels."""
    if found.keys() == scored.keys():
        return found
    lookup = Lookup(train)
    return {name: found[name] if name in found else lookup.find(corpus) for name, corpus in scored.items()}


def _training_set(options: DataOptions, seed: int) -> tuple[Corpus, Sequence[Span] | None]:
    if options.keep_share is not None:
        return incomplete_copy(options.input, options.reading, options.keep_share, seed)
    found = benchmarks.find(options.input)
    afresh = found is not None and bool(options.given)
    corpus = read_corpus(options.input, options.reading, complete=False, labels=not afresh)
    corpus = flat_corpus(corpus, "the training labels")
    if found and found[1] in ("train", "text") and "gold" in found[0].splits:
        gold = benchmarks.load(f"{found[0].name}:gold")
        if gold.sentences.digest == corpus.sentences.digest:
            return corpus, gold.entities
    return corpus, None


def _scoring_warnings(train: Corpus, scored: Mapping[str, Corpus], clean: Corpus | None) -> Iterator[str]:
    """About the annotated entities that a tagger trained on `train` cannot find."""
    lacking = f"but not in the training labels ({', '.join(train.types)})"
    for name, corpus in scored.items():
        for label in sorted(set(corpus.types) - set(train.types)):
            yield f"The type {label} is in the {name} set {lacking}, so its recall is 0."
        yield from corpus.misfit_warnings(name)
    for label in sorted(set(clean.types if clean else ()) - set(train.types)):
        yield (
            f"The type {label} is in the clean sentences {lacking}, so it is not learnt. "
            "Give the text some labels of that type."
        )
