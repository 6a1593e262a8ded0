"""From the files that a user names to the corpora of a run. No model is loaded here."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Corpus, Span
from weaktag.datasets.files import ReadOptions, read_corpus
from weaktag.datasets.formats.input_file import suffix_of
from weaktag.datasets.in_memory import Input
from weaktag.datasets.tags import flat_corpus, keep_share
from weaktag.errors import WeaktagError
from weaktag.options import NONE, DataOptions
from weaktag.sources.dictionaries.dictionary import Dictionary, merged
from weaktag.sources.dictionaries.matching import Lookup, Matcher
from weaktag.sources.gathering import FindTagger, Gatherer, lone_dictionary, read_dictionaries, source_names
from weaktag.sources.labelling import DICTIONARY, INPUT
from weaktag.sources.summary import lone_source, source_warnings
from weaktag.sources.text import Text

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, kw_only=True)
class Data:
    sources: DataOptions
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
        found = benchmarks.find(self.sources.input)
        return bool(self.sources.given) or (found is not None and not found[0].is_complete(found[1]))

    @property
    def digests(self) -> dict[str, str]:
        """Equal for equal data, whatever files it came from."""
        digests = {name: corpus.digest for name, corpus in self.corpora.items()}
        if language := self.sources.reading.splitter.language:  # The tagger keeps it.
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
        return {"sources": self.sources.as_json(), "digests": self.digests, **sizes, "dictionary": self.dictionary}


def prepare(
    sources: DataOptions,
    seed: int = 0,
    dictionaries: Mapping[Input, Dictionary] | None = None,
    find_tagger: FindTagger | None = None,
) -> Data:
    """Read, label and check the data. `seed` decides what `keep_share` and `dictionary_share` keep.

    `dictionaries` are those of `sources`, if the caller has read them already. `--tagger` needs `find_tagger`.
    """
    # The small files come first, so that a mistake in one is not found after a long read.
    dictionaries = dictionaries or read_dictionaries(sources, seed)
    dictionary, matcher, gatherer = lone_dictionary(sources, dictionaries), None, None
    if dictionary and not dictionary.has_non_entities:
        matcher = Matcher(dictionary, sources.case)
    elif sources.given:
        gatherer = Gatherer(sources, dictionaries, sources.reading.splitter, find_tagger)
    dev = read_scoring_set(sources, "dev", sources.dev, partial=sources.partial)
    test = read_scoring_set(sources, "test", sources.test, partial=sources.partial_test)
    clean = read_scoring_set(sources, "clean", sources.clean)
    train, hidden = _training_set(sources, seed)
    scored = {name: corpus for name, corpus in (("dev", dev), ("test", test)) if corpus is not None}
    matched, alone = None, dict[str, Sequence[Span]]()
    labelled_by = [lone_source(INPUT, INPUT, own)] if (own := train.span_count) else []
    if gatherer:
        gathered = gatherer.gather(Text(train.records()), clean=clean, others=scored)
        train, labelled_by, alone = gathered.corpus(), gathered.sources, dict(gathered.elsewhere)
        if gathered.matched:
            matched = {"digest": merged(dictionaries).digest, **gathered.matched.as_json()}
        for line in gathered.lines():
            log.info(line)
    elif dictionary and matcher:
        train = Corpus.of(matcher.label(train.records()), complete=False)
        _check_matches(matcher, sources.input)
        matched = {"digest": dictionary.digest, **matcher.summary.as_json()}
        [name] = source_names(list(dictionaries)).values()
        labelled_by.append(lone_source(name, DICTIONARY, matcher.summary.spans))
    if not train.entities:
        raise _nothing_to_learn(sources, train)
    warnings = source_warnings(labelled_by)
    warnings += [
        warning
        for name, corpus in scored.items()
        for warning in (*_type_warnings(train, name, corpus), *corpus.misfit_warnings(name))
    ]
    warnings += [
        f"The type {label} is in the clean sentences but not in the training labels ({', '.join(train.types)}), "
        "so it is not learnt. Give the text some labels of that type."
        for label in (clean.types if clean else ())
        if label not in train.types
    ]
    for warning in warnings:
        log.warning(warning)
    if unseen := scored.keys() - alone.keys():
        baseline = matcher or Lookup(train)
        alone = {name: baseline.find(corpus) if name in unseen else alone[name] for name, corpus in scored.items()}
    return Data(
        sources=sources,
        train=train,
        dev=dev,
        test=test,
        clean=clean,
        hidden=hidden,
        alone=alone,
        dictionary=matched,
        warnings=warnings,
        labelled_by=labelled_by,
    )


def read_scoring_set(sources: DataOptions, split: str, given: Input | None, *, partial: bool = False) -> Corpus | None:
    """A dev, test or clean set: the one given, or else the benchmark's own, split as `tag` would split it."""
    if given is None and (found := benchmarks.find(sources.input)) and split in found[0].splits:
        given = f"{found[0].name}:{split}"
    if given is None or str(given).lower() == NONE:
        if partial:
            raise WeaktagError(f"The {split} set is marked as partial, but there is none. Give it with --{split}.")
        return None
    options = options_for(given, sources.input, sources.reading, sources.gold_column)
    corpus = read_gold(given, replace(options, partial=partial)).for_scoring()
    if not corpus.gold:
        raise WeaktagError(f"The {split} set {given} has no labelled entity. Give annotated text.")
    return corpus


def options_for(source: Input, main: Input, options: ReadOptions, tag_column: int | str | None) -> ReadOptions:
    """A second file with the `main` file's extension is read like it, but its tags may be in another column."""
    alike = suffix_of(Path(str(source))) == suffix_of(Path(str(main))) and options.format != "text"
    options = options if alike else ReadOptions(splitter=options.splitter)
    return replace(options, tag_column=tag_column, partial=False, record=None)


def read_gold(source: Input, options: ReadOptions) -> Corpus:
    """Labels to score against. Their column has an option of its own, so that weak labels never pass for them."""
    try:
        return read_corpus(source, options, complete=True)
    except WeaktagError as error:
        raise WeaktagError(str(error).replace("--tag-column", "--gold-column")) from error


def incomplete_copy(source: Input, options: ReadOptions, share: float, seed: int) -> tuple[Corpus, Sequence[Span]]:
    """`--keep-share`: a complete corpus with only some of its entities, and all of them."""
    corpus = flat_corpus(read_corpus(source, options, complete=True), "the training labels")
    found = benchmarks.find(source)
    if not corpus.complete or not corpus.entities or (found and not found[0].is_complete(found[1])):
        fix = f"Use {found[0].name}:gold." if found and "gold" in found[0].splits else "Give fully annotated text."
        raise WeaktagError(f"--keep-share hides entities of a complete corpus, and {source} is not one. {fix}")
    return keep_share(corpus, share, seed), corpus.entities


def _nothing_to_learn(sources: DataOptions, train: Corpus) -> WeaktagError:
    fix = "Give a list of terms with --dictionary, or a file with annotations."
    if sources.given:
        fix = "See what the sources give with `weaktag label`."
    elif (found := benchmarks.find(sources.input)) and found[0].sources:
        fix = f"Add --labels {found[0].name} for its sources."
    return WeaktagError(
        f"{sources.input} has no labelled entity in its {len(train.sentences):,} sentences, so there is nothing "
        f"to learn from. {fix}"
    )


def _check_matches(matcher: Matcher, source: Input) -> None:
    summary = matcher.summary
    if not summary.spans and not summary.overruled:
        hint = "" if summary.case == "ignore" else ", or try --case ignore"
        raise WeaktagError(f"{summary.lines()[0]} Check that its terms occur in {source}{hint}.")
    for line in summary.lines():
        log.info(line)


def _training_set(sources: DataOptions, seed: int) -> tuple[Corpus, Sequence[Span] | None]:
    if sources.keep_share is not None:
        return incomplete_copy(sources.input, sources.reading, sources.keep_share, seed)
    found = benchmarks.find(sources.input)
    afresh = found is not None and bool(sources.given)
    corpus = read_corpus(sources.input, sources.reading, complete=False, labels=not afresh)
    corpus = flat_corpus(corpus, "the training labels")
    if found and found[1] in ("train", "text") and "gold" in found[0].splits:
        gold = benchmarks.load(f"{found[0].name}:gold")
        if gold.sentences.digest == corpus.sentences.digest:
            return corpus, gold.entities
    return corpus, None


def _type_warnings(train: Corpus, name: str, corpus: Corpus) -> list[str]:
    return [
        f"The type {label} is in the {name} set but not in the training labels ({', '.join(train.types)}), "
        "so its recall is 0."
        for label in corpus.types
        if label not in train.types
    ]
