"""`weaktag.label` and `weaktag.score`, which need no trained tagger."""

import logging
from dataclasses import replace
from typing import Any, Unpack

from weaktag.datasets.files import read_corpus, read_records, record_json
from weaktag.datasets.in_memory import Texts, text_source
from weaktag.errors import WeaktagError, check_argument
from weaktag.evaluation.notebook import Records
from weaktag.evaluation.scores import score_corpora
from weaktag.options import LabelKeywords, ReadKeywords, check_keywords, sources_of
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.existing import find_tagger
from weaktag.sources.gathering import Gatherer, lone_dictionary, read_dictionaries
from weaktag.sources.preparation import options_for, read_gold, read_scoring_set
from weaktag.sources.summary import source_warnings
from weaktag.sources.text import Text

log = logging.getLogger(__name__)


def label(input: Texts, *, keep_labels: bool = False, **options: Unpack[LabelKeywords]) -> Records:
    """Label text with dictionaries, patterns, files of spans and taggers, without training anything.

    Args:
        input: A path, a benchmark's name, a list of strings or of records, or a table.
        keep_labels: Keep the input's own spans, and add to them.
        options: The sources, such as `dictionary={"CROP": ["maize"]}`, and how the input is read.

    Returns:
        A list with a record for each text, as `weaktag label` writes them.

    Raises:
        WeaktagError: An argument or an input is wrong, or there is no source.
    """
    check_keywords(options, LabelKeywords)
    check_argument("keep_labels", keep_labels, bool)
    sources = sources_of(input, **options)
    matching = sources.matching
    if not matching.given:
        raise WeaktagError("There is nothing to label with. Give dictionary, pattern, labels or tagger.")
    dictionaries, clean = read_dictionaries(matching), read_scoring_set(sources, "clean", sources.scoring.clean)
    records = read_records(sources.input, sources.reading, labels=keep_labels)
    if clean is None and (terms := lone_dictionary(matching, dictionaries)):
        matcher = Matcher(terms, matching.case)
        labelled = Records(map(record_json, matcher.label(records)))
        log.log(logging.INFO if matcher.summary.spans else logging.WARNING, "\n".join(matcher.summary.lines()))
        return labelled
    gatherer = Gatherer(matching, dictionaries, sources.reading.splitter, find_tagger)
    gathered = gatherer.gather(Text(records), clean=clean)
    log.info("\n".join(gathered.lines()))
    for warning in source_warnings(gathered.sources):
        log.warning(warning)
    return Records(map(record_json, gathered.text.labelled(gathered.combined.entities)))


def score(
    gold: Texts,
    predicted: Texts,
    *,
    partial: bool = False,
    gold_column: int | str | None = None,
    **options: Unpack[ReadKeywords],
) -> dict[str, Any]:
    """Score one labelling of a text against another.

    Args:
        gold: The right labels: a path, a name such as `wikigold:test`, a list of records, or a table.
        predicted: The same text with the labels to score, such as the result of `tag` or `label`.
        partial: `gold` lacks some entities, so only recall is measured.
        gold_column: The column of tags in `gold`. `tag_column` is the one in `predicted`.
        options: How the two are read.

    Returns:
        What `weaktag score --json` prints: `precision`, `recall` and `f1` under `strict`, under `relaxed`, and under
        each type in `types`. All are fractions.

    Raises:
        WeaktagError: An argument is wrong, or the two have different text.
    """
    check_keywords(options, ReadKeywords)
    right = text_source("gold", gold)
    sources = sources_of(right, partial=partial, gold_column=gold_column, **options)
    found, reading = text_source("predicted", predicted), sources.reading
    truth = read_gold(right, replace(reading, tag_column=gold_column, partial=partial))
    return score_corpora(
        truth, read_corpus(found, options_for(found, right, reading, reading.tag_column), complete=True)
    )
