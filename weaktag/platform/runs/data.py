"""From the files that a user names to the corpora of a run. No model is loaded here."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Corpus, Span
from weaktag.datasets.dictionaries.dictionary import Dictionary, read_dictionary
from weaktag.datasets.dictionaries.matching import Lookup, Matcher
from weaktag.datasets.files import ReadOptions, read_corpus
from weaktag.datasets.incomplete import keep_share
from weaktag.errors import WeaktagError

NONE = "none"
"""As `dev` or `test`: do without the one that a benchmark would bring."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sources:
    """Where the data is and how to read it. The fields are `train`'s options and a sweep's `data` keys."""

    input: str
    dictionary: str | None = None
    dev: str | None = None
    test: str | None = None
    case: str = "smart"
    type: str | None = None
    dictionary_share: float | None = None
    keep_share: float | None = None
    partial: bool = False
    partial_test: bool = False
    format: str | None = None
    word_column: int | str | None = None
    tag_column: int | str | None = None
    gold_column: int | str | None = None
    text_column: int | str | None = None
    utf16: bool = False

    @property
    def name(self) -> str:
        return self.input if benchmarks.find(self.input) else Path(self.input).name

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in _READ_OPTIONS})


_READ_OPTIONS = [option.name for option in fields(ReadOptions) if option.name != "partial"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Data:
    sources: Sources
    train: Corpus
    dev: Corpus | None
    test: Corpus | None
    hidden: Sequence[Span] | None = None
    """The training text's gold entities, where they are known. They are for reports, never for an algorithm."""
    alone: Mapping[str, Sequence[Span]] = field(default_factory=dict)
    """What the dictionary alone finds in `dev` and in `test`."""
    dictionary: Mapping[str, Any] | None = None
    """The dictionary's digest, and what it matched in the training text."""
    warnings: Sequence[str] = ()

    @property
    def corpora(self) -> dict[str, Corpus]:
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {name: corpus for name, corpus in named.items() if corpus is not None}

    @property
    def distant(self) -> bool:
        """Whether the training labels come from a dictionary, ours or a benchmark's."""
        found = benchmarks.find(self.sources.input)
        return self.dictionary is not None or (found is not None and not found[0].is_complete(found[1]))

    @property
    def digests(self) -> dict[str, str]:
        """Equal for equal data, whatever files it came from."""
        digests = {name: corpus.digest for name, corpus in self.corpora.items()}
        return digests | ({"dictionary": self.dictionary["digest"]} if self.dictionary else {})

    def as_json(self) -> dict[str, Any]:
        sizes = {
            name: {
                "sentences": len(corpus.sentences),
                "words": corpus.sentences.word_count,
                "entities": len(corpus.entities),
                "types": list(corpus.types),
                "complete": corpus.complete,
            }
            for name, corpus in self.corpora.items()
        }
        return {"sources": asdict(self.sources), "digests": self.digests, **sizes, "dictionary": self.dictionary}


def prepare(sources: Sources, seed: int = 0, dictionary: Dictionary | None = None) -> Data:
    """Read, label and check the data. `seed` decides what `keep_share` and `dictionary_share` keep.

    `dictionary` is that of `sources`, if the caller has read it already.
    """
    _check_options(sources)
    # The small files come first, so that a mistake in one is not found after a long read.
    dictionary = dictionary or read_terms(sources, seed)
    matcher = Matcher(dictionary, sources.case) if dictionary else None
    dev = read_scoring_set(sources, "dev", sources.dev, partial=sources.partial)
    test = read_scoring_set(sources, "test", sources.test, partial=sources.partial_test)
    train, hidden = _training_set(sources, seed)
    matched = None
    if dictionary and matcher:
        train = Corpus.of(matcher.label(train.records()), complete=False)
        _check_matches(matcher, sources.input)
        matched = {"digest": dictionary.digest, **matcher.summary.as_json()}
    if not train.entities:
        raise WeaktagError(
            f"{sources.input} has no labelled entity in its {len(train.sentences):,} sentences, so there is nothing "
            "to learn from. Give a list of terms with --dictionary, or a file with annotations."
        )
    scored = {name: corpus for name, corpus in (("dev", dev), ("test", test)) if corpus is not None}
    warnings = [warning for name, corpus in scored.items() for warning in _type_warnings(train, name, corpus)]
    for warning in warnings:
        log.warning(warning)
    alone = {}
    if scored:
        baseline = matcher or Lookup(train)
        alone = {name: baseline.entities(corpus.sentences) for name, corpus in scored.items()}
    return Data(
        sources=sources,
        train=train,
        dev=dev,
        test=test,
        hidden=hidden,
        alone=alone,
        dictionary=matched,
        warnings=warnings,
    )


def read_scoring_set(sources: Sources, split: str, given: str | None, *, partial: bool = False) -> Corpus | None:
    """A dev or test set: the one given, or else the benchmark's own."""
    if given is None and (found := benchmarks.find(sources.input)) and split in found[0].splits:
        given = f"{found[0].name}:{split}"
    if given is None or given.lower() == NONE:
        if partial:
            raise WeaktagError(f"The {split} set is marked as partial, but there is none. Give it with --{split}.")
        return None
    options = options_for(given, sources.input, sources.options, sources.gold_column)
    corpus = read_gold(given, replace(options, partial=partial))
    if not corpus.entities:
        raise WeaktagError(f"The {split} set {given} has no labelled entity to score against. Give annotated text.")
    return corpus


def options_for(source: str, main: str, options: ReadOptions, tag_column: int | str | None) -> ReadOptions:
    """A second file with the `main` file's extension is read like it, but its tags may be in another column."""
    alike = Path(source).suffix.lower() == Path(main).suffix.lower() and options.format != "text"
    return replace(options if alike else ReadOptions(), tag_column=tag_column, partial=False)


def read_gold(source: str, options: ReadOptions) -> Corpus:
    """Labels to score against. Their column has an option of its own, so that weak labels never pass for them."""
    try:
        return read_corpus(source, options, complete=True)
    except WeaktagError as error:
        raise WeaktagError(str(error).replace("--tag-column", "--gold-column")) from error


def incomplete_copy(source: str, options: ReadOptions, share: float, seed: int) -> tuple[Corpus, Sequence[Span]]:
    """`--keep-share`: a complete corpus with only some of its entities, and all of them."""
    _check_share("keep_share", share)
    corpus = read_corpus(source, options, complete=True)
    found = benchmarks.find(source)
    if not corpus.complete or not corpus.entities or (found and not found[0].is_complete(found[1])):
        fix = f"Use {found[0].name}:gold." if found and "gold" in found[0].splits else "Give fully annotated text."
        raise WeaktagError(f"--keep-share hides entities of a complete corpus, and {source} is not one. {fix}")
    return keep_share(corpus, share, seed), corpus.entities


def _check_matches(matcher: Matcher, source: str) -> None:
    summary = matcher.summary
    if not summary.spans and not summary.overruled:
        hint = "" if summary.case == "ignore" else ", or try --case ignore"
        raise WeaktagError(f"{summary.lines()[0]} Check that its terms occur in {source}{hint}.")
    for line in summary.lines():
        log.info(line)


def _check_share(name: str, share: float | None) -> None:
    if share is not None and not 0 < share <= 1:
        raise WeaktagError(f"--{name.replace('_', '-')} is {share:g}. Give a share above 0 and at most 1.")


def _check_options(sources: Sources) -> None:
    if sources.dictionary is None:
        for name in ("type", "dictionary_share"):
            if getattr(sources, name) is not None:
                raise WeaktagError(f"--{name.replace('_', '-')} applies to a dictionary. Give one with --dictionary.")
    _check_share("dictionary_share", sources.dictionary_share)


def read_terms(sources: Sources, seed: int) -> Dictionary | None:
    if sources.dictionary is None:
        return None
    dictionary = read_dictionary(sources.dictionary, label=sources.type)
    return dictionary.sample(sources.dictionary_share, seed) if sources.dictionary_share else dictionary


def _training_set(sources: Sources, seed: int) -> tuple[Corpus, Sequence[Span] | None]:
    if sources.keep_share is not None:
        return incomplete_copy(sources.input, sources.options, sources.keep_share, seed)
    found = benchmarks.find(sources.input)
    afresh = found is not None and sources.dictionary is not None
    corpus = read_corpus(sources.input, sources.options, complete=False, labels=not afresh)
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
