"""Link BC5CDR's gold disease mentions to MEDIC: linking.py CDR_DevelopmentSet.PubTator.txt TERMINOLOGY.txt

The corpus is BioCreative V's. The vocabulary is that of github.com/jennydsuza9/disorder-normalizer, in `ncbi-data/`.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

import weaktag
from weaktag.datasets.files import read_records, record_json
from weaktag.datasets.in_memory import terms_input
from weaktag.sources.dictionaries.dictionary import read_dictionary
from weaktag.sources.dictionaries.linking import Linker

TYPE = "Disease"
Json = dict[str, Any]


def measure(corpus: Path, medic: Path) -> None:
    lines = (line.strip().partition("||") for line in medic.read_text(encoding="latin-1").splitlines())
    terms = [{"term": it, "type": TYPE, "id": ids} for ids, _, names in lines for it in names.split("|") if it]
    gold = [record_json(record) for record in read_records(corpus)]
    for record in gold:
        record["spans"] = [span for span in record["spans"] if span["label"] == TYPE]
    mentions = [record | {"spans": [span | {"id": None} for span in record["spans"]]} for record in gold]
    print(f"{len(terms):,} terms, {sum(len(record['spans']) for record in gold):,} mentions")
    print("threshold  right  with all gold ids  linked  right, of the linked")
    for threshold in (None, 0.7, 0.9, 1):
        linked = weaktag.label(mentions, dictionary=terms, keep_labels=True, id_threshold=threshold)
        print(f"{threshold or 'default':>9}", *(f"{share:8.1%}" for share in _shares(gold, linked)))
    _time(terms, {span["text"] for record in gold for span in record["spans"]})


def _shares(gold: Sequence[Json], linked: Sequence[Json]) -> tuple[float, ...]:
    """Over all mentions. One that has no gold id is right if it gets none."""
    pairs = []
    for true, found in zip(gold, linked, strict=True):
        at = {(span["start"], span["end"]): span for span in found["spans"]}
        pairs += [(_ids(span), _ids(at[span["start"], span["end"]])) for span in true["spans"]]
    shared, given = sum(bool(true & found) for true, found in pairs), sum(bool(found) for _, found in pairs)
    neither = sum(not true and not found for true, found in pairs)
    whole = sum(bool(true) and true <= found for true, found in pairs)
    return (shared + neither) / len(pairs), (whole + neither) / len(pairs), given / len(pairs), shared / given


def _ids(span: Json) -> set[str]:
    return set(span.get("id", "").split("|")) - {"", "-1"}


def _time(terms: list[Json], strings: set[str]) -> None:
    """Each string is new to the linker, and is no term."""
    dictionary = read_dictionary(terms_input("MEDIC", terms))
    exact, linker = Linker([(dictionary, {})], threshold=1), Linker([(dictionary, {})])
    new = sorted({text.lower() for text in strings if exact.link(text, (TYPE,)).id is None})
    began = time.process_time()
    linker.link("no term", (TYPE,))
    built = time.process_time()
    for text in new:
        linker.link(text, (TYPE,))
    rate = len(new) / (time.process_time() - built)
    print(f"The index took {built - began:.1f} CPU seconds, and {len(new):,} new strings went at {rate:,.0f} a second.")


if __name__ == "__main__":
    typer.run(measure)
