"""Write the files that `benchmark.py` times, in the current folder: `inputs.py CORPUS WORDS TERMS SHARE...`."""

import random
import sys
from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path

from weaktag.datasets.benchmarks import load
from weaktag.datasets.corpus import Record
from weaktag.datasets.files import write_records
from weaktag.datasets.words import segment
from weaktag.sources.dictionaries.dictionary import write_dictionary
from weaktag.sources.dictionaries.matching import Matcher
from weaktag.sources.dictionaries.terms import Dictionary

_TRAINING_SENTENCES = 200
_PATTERNS = (r"\b{}s?-\d{{2,4}}\b", r"(?i)\b{}(?: [A-Z]\w+)+", r"\d+(?:\.\d+)? ?{}\b", r"\b[A-Z][a-z]+ {}\b")


def write_texts(records: Sequence[Record], name: str, matcher: Matcher) -> None:
    """The gold is the raw text with its spans, as an annotation tool gives it. The predictions are a dictionary's."""
    Path(f"{name}.txt").write_text("".join(f"{record.text}\n" for record in records), encoding="utf-8")
    write_records(records, f"{name}.conll")
    write_records((segment(record.text, record.spans) for record in records), f"{name}.jsonl")
    write_records(matcher.label(segment(record.text) for record in records), f"{name}.predicted.jsonl")


def write_patterns(words: Iterable[str], path: str) -> None:
    rows = ({"term": form.format(word), "type": "MISC", "regex": "true"} for word, form in zip(words, cycle(_PATTERNS)))
    write_dictionary(rows, path)


def write_inputs(name: str, words: int, terms: int, shares: Sequence[int]) -> None:
    corpus, draw = load(f"{name}:gold"), random.Random(0)
    records = list(corpus.records())
    write_records(draw.sample(records, _TRAINING_SENTENCES), "train.jsonl")
    known = {record.text[span.start : span.end]: span.label for record in records[::3] for span in record.spans}
    write_dictionary(({"term": term, "type": label} for term, label in known.items()), "terms.tsv")
    vocabulary = [word for word in corpus.sentences.words.unique().to_pylist() if word.isalpha()]
    made = (" ".join(draw.choices(vocabulary, k=draw.randint(2, 3))) for _ in range(terms))
    write_dictionary(({"term": term, "type": "MISC", "id": f"Q{at}"} for at, term in enumerate(made)), "many.tsv")
    write_patterns(vocabulary[:1], "pattern.tsv")
    write_patterns(draw.sample(vocabulary, 200), "patterns.tsv")
    matcher = Matcher(Dictionary.of(known.items()))
    for share in shares:
        chosen = []
        size = 0
        for record in cycle(records):
            chosen.append(record)
            if (size := size + len(record.words)) >= (share and words // share):
                break
        write_texts(chosen, str(share), matcher)


if __name__ == "__main__":
    if not (done := Path("inputs.txt")).exists() or done.read_text() != " ".join(sys.argv[1:]):
        words, terms, *shares = map(int, sys.argv[2:])
        write_inputs(sys.argv[1], words, terms, shares)
        done.write_text(" ".join(sys.argv[1:]))
