"""Show the entities that a tagger finds in a text and a dictionary does not: new_entities.py RUN TEXT DICTIONARY"""

from collections import defaultdict
from pathlib import Path

import typer

import weaktag
from weaktag.cli import quieten_libraries
from weaktag.datasets.files import read_records
from weaktag.sources.dictionaries.dictionary import read_dictionary
from weaktag.sources.dictionaries.matching import Matcher

SHOWN = 12


def show_new_entities(run: Path, text: Path, dictionary: Path) -> None:
    records = list(read_records(text, labels=False))
    matched = Matcher(read_dictionary(dictionary)).label(records)
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for tagged, known in zip(weaktag.load(run).tag_records(records), matched, strict=True):
        for span in tagged.spans:
            if not any(match.start < span.end and span.start < match.end for match in known.spans):
                scores[span.label][tagged.text[span.start : span.end]] = span.score or 0.0
    print(f"\nFound in {text.name} where {dictionary.name} has no match, the most confident first:")
    for label, found in sorted(scores.items()):
        print(f"  {label} ({len(found)}): {', '.join(sorted(found, key=found.__getitem__, reverse=True)[:SHOWN])}")
    if not scores:
        print("  nothing")


if __name__ == "__main__":
    quieten_libraries()
    typer.run(show_new_entities)
