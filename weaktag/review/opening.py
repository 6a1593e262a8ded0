"""The first records of a long text, so that the first question need not wait until all of it is read and labelled."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Corpus, in_blocks
from weaktag.datasets.files import read_records
from weaktag.datasets.spans import NOT_AN_ENTITY
from weaktag.options import DataOptions, SourceOptions
from weaktag.review.text import OPENING_WORDS
from weaktag.sources.catalogue import SourceSet
from weaktag.sources.dictionaries.spelling import type_key
from weaktag.sources.labelling import Labels

_SHORT_TEXT_WORDS = 30_000
"""So many are read and labelled in about a second."""


def read_opening(options: DataOptions) -> tuple[Corpus, list[str]] | None:
    """The opening, labelled by the dictionaries and patterns, and the types that the whole text can have.

    None means that the whole text is to be read first: it is short, it comes through a pipe, or only a slower source
    can tell the types.
    """
    rules = SourceOptions.of(**{name: getattr(options, name) for name in ("dictionary", "case", "type", "pattern")})
    has_slow_source = len(options.given) > len(rules.given)
    piped = any(given == "-" or Path(str(given)).is_fifo() for given in options.inputs)
    if piped or (has_slow_source and not options.guidelines):
        return None
    labels = not (options.given and benchmarks.find(options.input))
    with _unlogged():
        records = chain.from_iterable(read_records(it, options.reading, labels=labels) for it in options.inputs)
        blocks = in_blocks(records, chain([OPENING_WORDS], repeat(_SHORT_TEXT_WORDS)))
        opening, further = next(blocks, []), next(blocks, [])
        if not (has_slow_source or next(blocks, None)) or not any(record.words for record in opening):
            return None
        types = [label for record in (*opening, *further) for span in record.spans for label in span.labels]
        corpus = Corpus.of(opening, complete=False)
        if rules.given:
            sources = SourceSet(rules.model_copy(update={"map": options.map}), options.reading.splitter)
            corpus = Labels(opening, sources, keep_labels=bool(types)).corpus()
            types += _types_of(sources)
    return (corpus, list(dict.fromkeys([*corpus.types, *types]))) if types or options.guidelines else None


def _types_of(sources: SourceSet) -> list[str]:
    """Those of the dictionaries and the patterns, after `--map`."""
    names = [label for label, _ in sources.options.patterns.values()]
    if dictionary := sources.dictionary:
        names += sorted({*chain(*set(dictionary.terms.values())), *(it.label for it in dictionary.patterns)})
    mapped = {type_key(old): new for old, new in sources.options.mapped.items()}
    return [new for name in names if (new := mapped.get(type_key(name), name)) != NOT_AN_ENTITY]


@contextmanager
def _unlogged() -> Iterator[None]:
    """Reading the whole text will say the same, and with the right counts."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
