"""From the files that a user names to the corpora of a run. Nothing is trained here."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.files import ReadOptions, as_part_of_folder, checked_records, read_corpus
from weaktag.datasets.formats.input_file import suffix_of
from weaktag.datasets.in_memory import InMemory, Input
from weaktag.datasets.spans import Span
from weaktag.datasets.tags import flat_corpus, keep_share
from weaktag.errors import WeaktagError
from weaktag.models.features import Sample
from weaktag.options import NONE, DataOptions, SourceOptions
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.combining import lone_source, source_warnings
from weaktag.sources.dictionaries.dictionary import Dictionary
from weaktag.sources.dictionaries.matching import Lookup
from weaktag.sources.labelling import Labels
from weaktag.sources.simulation import gold_dictionary, records_at, sample, text_and_clean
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
    unlabelled: Corpus | None = None
    """The input's text, which may be empty, if `train` is the clean sentences alone. It is not trained on."""
    hidden: Sequence[Span] | None = None
    """The training text's gold entities, where they are known. They are for reports, never for an algorithm."""
    alone: Mapping[str, Sequence[Span]] = field(default_factory=dict)
    """What the dictionary, or the sources, alone find in `dev` and in `test`."""
    dictionary: Mapping[str, Any] | None = None
    """The dictionary's digest, and what it matched in the training text."""
    terms: Dictionary | None = None
    warnings: Sequence[str] = ()
    labelled_by: Sequence[Mapping[str, Any]] = ()
    """The sources of the training labels, as `labels.sources` has them."""

    @property
    def corpora(self) -> dict[str, Corpus]:
        named = {"train": self.train, "dev": self.dev, "test": self.test, "clean": self.clean}
        return {name: corpus for name, corpus in named.items() if corpus is not None}

    @property
    def dev_is_only_scored(self) -> bool:
        """Whether `clean`, be it none, is all the annotated text that an algorithm may train on."""
        return any(given is not None for given in (self.clean, self.unlabelled, self.options.clean_sentences))

    @property
    def distant(self) -> bool:
        """Whether the training labels come from sources, ours or a benchmark's."""
        found = benchmarks.find(self.options.input)
        weak = self.options.given or (found is not None and not found[0].is_complete(found[1]))
        return bool(weak) and self.unlabelled is None

    @property
    def digests(self) -> dict[str, str]:
        """Equal for equal data, whatever files it came from."""
        digests = {name: corpus.digest for name, corpus in self.corpora.items()}
        if self.dev_is_only_scored:  # Without clean sentences, that is still another run than one that trains on dev.
            digests.setdefault("clean", NONE)
        if self.unlabelled:
            digests["unlabelled"] = self.unlabelled.sentences.digest
        if language := self.options.reading.splitter.language:  # The tagger keeps it.
            digests["language"] = language
        return digests | ({"dictionary": self.dictionary["digest"]} if self.dictionary else {})

    def clean_alone(self) -> "Data":
        """The clean sentences as the whole training text, with the same sets to score on."""
        assert self.clean is not None
        train = Corpus(self.clean.table, self.clean.complete)
        scored = {name: corpus for name, corpus in self.corpora.items() if name in ("dev", "test")}
        return Data(
            options=self.options,
            train=train,
            dev=self.dev,
            test=self.test,
            unlabelled=self.train,
            alone=_baselines(train, scored, {}),
            warnings=list(_scoring_warnings(train, scored, None)),
            labelled_by=[lone_source(INPUT, INPUT, train.span_count)],
        )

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


def prepare(
    options: DataOptions,
    seed: int = 0,
    sources: SourceSet | None = None,
    *,
    needs_labels: bool = True,
    whole_text: bool = False,
) -> Data:
    """Read, label and check the data. `seed` decides what a share keeps, and which sentences are the clean ones.

    `sources` is for a caller that has already made the `SourceSet` of these options. Without `needs_labels`, the text
    may have none yet. Beside a language model, sentences that no source has seen are left out, or else they would be
    learnt as having no entities. `whole_text` keeps them, with their words marked as unknown.
    """
    # The small files come first, so that a mistake in one is not found after a long read.
    sources = sources or SourceSet(options, options.reading.splitter, seed)
    dev = read_scoring_set(options, "dev", options.dev, partial=options.partial, sentences=options.dev_sentences)
    test = read_scoring_set(options, "test", options.test, partial=options.partial_test)
    clean = read_scoring_set(options, "clean", options.clean)
    scored = {name: corpus for name, corpus in (("dev", dev), ("test", test)) if corpus is not None}
    train, gold, drawn = _training_set(options, seed, scored)
    clean, labels = clean if drawn is None else drawn.for_scoring(), None
    if clean is not None and (options.clean_only or not (sources or options.gold_dictionary or train.span_count)):
        if not clean.entities:
            raise _nothing_to_learn(options, clean)
        if len(train) and not options.clean_only:
            log.info("Nothing labels %s, so only the clean sentences are trained on.", options.name)
        data = Data(options=options, train=train, dev=dev, test=test, clean=clean).clean_alone()
        for warning in data.warnings:
            log.warning(warning)
        return data
    if gold is not None and options.gold_dictionary:
        sources += _gold_source(options, gold, seed)
    if sources:
        labels = Labels(train.records(), sources, keep_labels=train.span_count > 0, clean=clean, scored=scored)
        train = labels.corpus()
        if labels.unseen is not None and not whole_text:
            unseen = np.logical_or.reduceat(labels.unseen, train.sentences.bounds[:-1])
            train = Sample(train, np.flatnonzero(~unseen)).corpus
        if len(sources) == 1 and sources.only_terms and labels.matched and labels.matched.is_empty:
            hint = "" if options.case == "ignore" else ", or try --case ignore"
            raise WeaktagError(f"{labels.matched.lines()[0]} Check that its terms occur in {options.input}{hint}.")
    if not train.entities and needs_labels:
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
        hidden=_hidden(gold, train),
        alone=_baselines(train, scored, labels.scored if labels else {}),
        dictionary=matched,
        terms=sources.dictionary,
        warnings=warnings,
        labelled_by=labelled_by,
    )


def read_scoring_set(
    options: DataOptions, split: str, given: Input | None, *, partial: bool = False, sentences: int | None = None
) -> Corpus | None:
    """A dev, test or clean set: the one given, or else the benchmark's own, split as `tag` would split it.

    `sentences` asks for a sample, which a benchmark takes from all of its validation sentences.
    """
    if given is None and (found := benchmarks.find(options.input)) and split in found[0].splits:
        given = f"{found[0].name}:{'valid' if sentences else split}"
    if given is None or str(given).lower() == NONE:
        if partial:
            raise WeaktagError(f"The {split} set is marked as partial, but there is none. Give it with --{split}.")
        if sentences:
            raise WeaktagError(
                f"--{split}-sentences samples the {split} set, but there is none. Give it with --{split}."
            )
        return None
    column = options.gold_column
    if column is None and split == "clean" and options.clean_is_input:
        column = options.tag_column
    reading = options_for(given, options.input, options.reading, column)
    corpus = read_gold(given, replace(reading, partial=partial))
    corpus = records_at(corpus, sample(corpus, sentences)).for_scoring()
    if not corpus.gold:
        raise WeaktagError(f"The {split} set {given} has no labelled entity. Give annotated text.")
    return corpus


def options_for(file: Input, main: Input, options: ReadOptions, tag_column: int | str | None) -> ReadOptions:
    """A second file with the `main` file's extension is read like it, but its tags may be in another column."""
    alike = suffix_of(Path(str(file))) == suffix_of(Path(str(main))) and options.format != "text"
    options = options if alike else ReadOptions(splitter=options.splitter)
    return replace(options, tag_column=tag_column, partial=False, record=None)


def read_gold(file: Input, options: ReadOptions) -> Corpus:
    with reading_gold():
        return read_corpus(file, options, complete=True)


@contextmanager
def reading_gold() -> Iterator[None]:
    """Labels to score against have an option of their own for their column, so that weak labels never pass for them."""
    try:
        yield
    except WeaktagError as error:
        raise WeaktagError(str(error).replace("--tag-column", "--gold-column")) from error


def incomplete_copy(file: Input, options: ReadOptions, share: float, seed: int) -> tuple[Corpus, Corpus]:
    """`--keep-share`: a complete corpus with only some of its entities, and with all of them."""
    corpus = read_corpus(file, options, complete=True)
    found = benchmarks.find(file)
    if not corpus.complete or not corpus.entities or (found and not found[0].is_complete(found[1])):
        fix = f"Use {found[0].name}:gold." if found and "gold" in found[0].splits else "Give fully annotated text."
        raise WeaktagError(f"--keep-share hides entities of a complete corpus, and {file} is not one. {fix}")
    return keep_share(corpus, share, seed), corpus


def _nothing_to_learn(options: DataOptions, train: Corpus) -> WeaktagError:
    fix = "Give a list of terms with --dictionary, annotated sentences with --clean, or a language model with --llm."
    if options.clean_only:
        fix = "Raise --clean-sentences."
    elif options.given:
        fix = "See what the sources give with `weaktag label`."
    elif (found := benchmarks.find(options.input)) and found[0].sources:
        fix = f"Add --labels {found[0].name} for its sources."
    return WeaktagError(
        f"{options.name} has no labelled entity in its {len(train.sentences):,} sentences, so there is nothing "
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


def _training_set(
    options: DataOptions, seed: int, scored: Mapping[str, Corpus]
) -> tuple[Corpus, Corpus | None, Corpus | None]:
    """The text with the labels that it keeps, its gold labels if they are known, and the `clean_sentences`."""
    text, gold = _whole_input(options, seed)
    if not options.text_sentences and not options.clean_sentences:
        return text, gold, None
    rows, clean = text_and_clean(text, options.text_sentences, options.clean_sentences or 0, seed, scored.values())
    if gold is None:
        return records_at(text, rows), None, None
    return records_at(text, rows), records_at(gold, rows), records_at(gold, clean) if clean else None


def _whole_input(options: DataOptions, seed: int) -> tuple[Corpus, Corpus | None]:
    """The input, and the same records with their gold labels. A file's labels count as gold only where asked for."""
    if options.clean_is_input:
        return Corpus.of((), complete=False), None
    if options.keep_share is not None:
        return incomplete_copy(options.input, options.reading, options.keep_share, seed)
    found, needs_gold = benchmarks.find(options.input), options.gold_dictionary or bool(options.clean_sentences)
    afresh = options.gold_dictionary or bool(options.given and (found or needs_gold))
    gold = None
    if options.inputs[1:]:
        text = Corpus.of(_joined(options), complete=False)
    else:
        text = read_corpus(options.input, options.reading, complete=False, labels=not afresh)
    if found and found[1] in ("train", "text", "gold", *found[0].sources) and "gold" in found[0].splits:
        gold = benchmarks.load(f"{found[0].name}:gold")
    elif needs_gold and not found and options.input != "-":
        gold = read_gold(options.input, replace(options.reading, tag_column=options.gold_column))
    if gold is not None and not (gold.complete and gold.span_count and gold.table["text"] == text.table["text"]):
        gold = None
    if needs_gold and gold is None:
        raise WeaktagError(
            f"--gold-terms, --gold-share and --clean-sentences need gold training labels, and {options.input} has "
            "none. Give another benchmark, or a fully annotated file."
        )
    return text, gold


def _joined(options: DataOptions) -> Iterator[Record]:
    """The records of all inputs, as those of a folder. Each takes only the reading options of its kind."""
    documents, suffixes = 0, [suffix_of(Path(str(given))) for given in options.inputs]
    for given, suffix in zip(options.inputs, suffixes, strict=True):
        reading, afresh = options.reading, options.given and benchmarks.find(given)
        if suffix and len(set(suffixes)) > 1:
            reading = replace(reading, text_column=None) if suffix == ".txt" else replace(reading, record=None)
        try:
            records = checked_records(given, reading, labels=not afresh, gold=False)
            for record in as_part_of_folder(records, Path(str(given)).name, documents):
                documents = documents if record.document is None else max(documents, record.document + 1)
                yield record
        except WeaktagError as error:
            hint = " All inputs share their options, so `weaktag convert` one that needs its own first."
            raise WeaktagError(f"{error}{hint if ' --' in str(error) else ''}") from None


def _gold_source(options: DataOptions, gold: Corpus, seed: int) -> SourceSet:
    terms = gold_dictionary(flat_corpus(gold, "the gold strings"), options.gold_terms, options.gold_share, seed).terms
    entries = InMemory.of("gold strings", [{"pattern": term, "label": label} for term, [label] in terms.items()])
    return SourceSet(SourceOptions.of(dictionary=entries, case=options.case), options.reading.splitter)


def _hidden(gold: Corpus | None, train: Corpus) -> Sequence[Span] | None:
    """The gold entities, if they can be counted in the words of `train`, which labels may have cut or joined."""
    for corpus in () if gold is None else (gold, gold.for_scoring()):
        if corpus.sentences.digest == train.sentences.digest:
            return corpus.entities
    return None


def _scoring_warnings(train: Corpus, scored: Mapping[str, Corpus], clean: Corpus | None) -> Iterator[str]:
    """About the annotated entities that a tagger trained on `train` and `clean` cannot find."""
    known = sorted({*train.types, *(clean.types if clean else ())})
    for name, corpus in scored.items():
        for label in sorted(set(corpus.types) - set(known)):
            yield (
                f"The type {label} is in the {name} set but not in the training labels ({', '.join(known)}), so only "
                "clean sentences can teach it."
            )
        yield from corpus.misfit_warnings(name)
