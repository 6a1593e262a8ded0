"""The public benchmarks, by name. `NAME:SPLIT` picks a split; gold training labels are a split of their own."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.formats import conll
from weaktag.datasets.formats.catalogue import FORMATS, format_of
from weaktag.datasets.formats.input_file import InputFile, ReadOptions
from weaktag.datasets.in_memory import Input
from weaktag.datasets.spans import Span
from weaktag.datasets.tags import join_words
from weaktag.datasets.words import assemble, segment
from weaktag.errors import WeaktagError, unknown_name
from weaktag.home import home

_CUPUL = "liyp0095/CuPUL"
_CONF_MPU = "kangISU/Conf-MPU-DS-NER"
_INCOMPLETE = "allanj/ner_incomplete_annotation"
_DS_NER = "yyDing1/DS-NER"
_CHMM = "Yinghao-Li/CHMM-ALT"
_HOST = "https://raw.githubusercontent.com"
_SPLITS = ("train", "text", "gold", "dev", "holdout", "valid", "test")


@dataclass(frozen=True)
class Benchmark:
    name: str
    repository: str
    folder: str
    train: str | None = "train.txt"
    valid: str = "valid.txt"
    test: str = "test.txt"
    distant_types: tuple[str, ...] = ()
    """What the numbers in the training file's third column mean. Empty where its labels are complete."""
    dev_sentences: int | None = None
    """How many validation records `dev` has. For its benchmarks, as many as the CuPUL paper uses."""
    has_gold: bool = True
    gold_column: int = 2
    ignored_type: str | None = None
    dictionary_files: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    """Several labellings of the text, each a split. `train` then has no labels of its own."""

    @property
    def splits(self) -> tuple[str, ...]:
        missing = {"train", "text", "gold"} if self.train is None else set()
        missing |= set() if self.has_gold else {"gold"}
        missing |= set() if self.dev_sentences else {"holdout"}
        return tuple(split for split in _SPLITS if split not in missing) + self.sources

    def is_complete(self, split: str) -> bool:
        weak = split == "train" and bool(self.distant_types or self.sources)
        return not weak and split not in ("text", *self.sources)

    def dictionary(self) -> Path:
        """A folder with a TYPE.txt for each type, or one file of another format."""
        if not self.dictionary_files:
            names = ", ".join(name for name, other in BENCHMARKS.items() if other.dictionary_files)
            raise WeaktagError(f"The benchmark {self.name} comes without a dictionary; {names} have one.")
        paths = [_fetch(self.repository, path) for path in self.dictionary_files]
        return paths[0].parent if paths[0].suffix == ".txt" else paths[0]

    def records(self, split: str) -> Iterator[Record]:
        self._check(split)
        first = self.dev_sentences if split == "holdout" else 0
        last = self.dev_sentences if split == "dev" else None
        for record in islice(self._read("text" if self.sources and split == "train" else split), first, last):
            if self.ignored_type:
                record = replace(record, spans=tuple(s for s in record.spans if s.label != self.ignored_type))
            yield record

    def _read(self, split: str) -> Iterator[Record]:
        distant = split == "train" and self.distant_types
        return self._columns(f"{self.folder}/{self._file(split)}", 3 if distant else self.gold_column, split != "text")

    def _file(self, split: str) -> str | None:
        return self.test if split == "test" else self.train if split in ("train", "text", "gold") else self.valid

    def _columns(self, path: str, tag_column: int, labels: bool) -> Iterator[Record]:
        with InputFile(
            _fetch(self.repository, path), ReadOptions(word_column=1, tag_column=tag_column), labels
        ) as source:
            yield from conll.read(source, self.distant_types)

    def _check(self, split: str) -> None:
        if split in self.splits:
            return
        if self.train is None and split in ("train", "text", "gold"):
            raise WeaktagError(
                f"weaktag cannot download the training file of {self.name}. Get {self.folder}/train.txt and types.txt "
                f"from github.com/{self.repository}, keep them in one folder, and give that file as the input with "
                f"--tag-column 3 --dev {self.name}:dev --test {self.name}:test."
            )
        if split == "gold":
            raise WeaktagError(f"{self.name} has no gold training labels. Its splits: {', '.join(self.splits)}.")
        raise unknown_name(f"split of {self.name}", split, self.splits)


@dataclass(frozen=True)
class _DSNER(Benchmark):
    """A folder for each source, such as `conll-ChatGPT`. Its training rows are a word, the source's tag and gold."""

    valid: str = "dev.txt"
    dev_sentences: int | None = 20
    sources: tuple[str, ...] = ("dictionary", "chatgpt", "uniner")
    zeros: bool = False
    """Digits are zeros in most of the files, so they are made so in all."""

    def _read(self, split: str) -> Iterator[Record]:
        name = {"chatgpt": "ChatGPT", "uniner": "UniNER"}.get(split)
        folder = f"{self.folder.rpartition('-')[0]}-{name}" if name else self.folder
        file = self.train if split in self.sources else self._file(split)
        for record in self._columns(f"{folder}/{file}", 3 if split == "gold" else 2, split != "text"):
            yield replace(record, text=re.sub(r"\d", "0", record.text)) if self.zeros else record


@dataclass(frozen=True)
class _Wrench(Benchmark):
    """A record is an abstract. A source's split has its spans in the training, the validation and the test text."""

    train: str | None = "train.json"
    valid: str = "valid.json"
    test: str = "test.json"
    dev_sentences: int | None = 2

    def _read(self, split: str) -> Iterator[Record]:
        names = [rule.partition("-")[2].lower().replace(" ", "-") for rule in self._json("meta.json")["lf"]]
        for file in (self.train, self.valid, self.test) if split in self.sources else [self._file(split)]:
            for row in self._json(file).values():
                text, words = join_words(row["data"]["text"])
                given = row["weak_labels"][names.index(split)] if split in self.sources else row["label"]
                spans = [Span(words[start][0], words[end - 1][1], label) for start, end, label in sorted(given)]
                yield assemble(text, words, segment(text).sentence_breaks(), () if split == "text" else spans)

    def _json(self, file: str | None) -> Any:
        return json.loads(_fetch(self.repository, f"{self.folder}/{file}").read_bytes())


@dataclass(frozen=True, kw_only=True)
class _JsonLines(Benchmark):
    """`train` and `valid` are one file, since the corpus has only one beside its test set."""

    train_records: int
    """The records after these are the validation set."""

    def _read(self, split: str) -> Iterator[Record]:
        training = split in ("train", "text", "gold")
        part = (None,) if split == "test" else (self.train_records,) if training else (self.train_records, None)
        with InputFile(_fetch(self.repository, f"{self.folder}/{self._file(split)}"), ReadOptions()) as source:
            format = FORMATS[format_of(source)]
            source.unit = format.unit
            for record in islice(format.read(source), *part):
                yield record.without_labels() if split == "text" else record


_CONLL = ("PER", "LOC", "ORG", "MISC")
_TWITTER = (
    *("geo_loc", "facility", "movie", "company", "product"),
    *("person", "other", "sportsteam", "tvshow", "musicartist"),
)
BENCHMARKS = {
    benchmark.name: benchmark
    for benchmark in (
        Benchmark("conll03-kb", _CUPUL, "data/CoNLL2003_KB", distant_types=_CONLL, dev_sentences=20),
        Benchmark("twitter", _CUPUL, "data/Twitter", distant_types=_TWITTER, dev_sentences=50),
        Benchmark("wikigold", _CUPUL, "data/Wikigold", distant_types=_CONLL, dev_sentences=20),
        Benchmark("webpage", _CUPUL, "data/Webpage", distant_types=_CONLL, dev_sentences=20, has_gold=False),
        Benchmark("ontonotes", _CUPUL, "data/Ontonote_5.0", train=None, dev_sentences=50),
        Benchmark(
            "qtl",
            _CUPUL,
            "data/QTL_Final",
            train=None,
            dev_sentences=21,
            ignored_type="Gene",
            dictionary_files=("data/QTL_raw/dictionaries/QTL/Trait.txt",),
        ),
        Benchmark(
            "bc5cdr",
            _CONF_MPU,
            "data/BC5CDR_Dict_1.0",
            train="train.ALL.txt",
            distant_types=("Chemical", "Disease"),
            dev_sentences=20,
            dictionary_files=("dictionaries/BC5CDR_Dict_1.0/Chemical.txt", "dictionaries/BC5CDR_Dict_1.0/Disease.txt"),
        ),
        Benchmark("conll03", _INCOMPLETE, "data/conll2003", valid="dev.txt"),
        Benchmark("taobao", _INCOMPLETE, "data/ecommerce", valid="dev.txt"),
        Benchmark("youku", _INCOMPLETE, "data/youku", valid="dev.txt"),
        Benchmark(
            "conll02-es",
            "teropa/nlp",
            "resources/corpora/conll2002",
            train="esp.train",
            valid="esp.testa",
            test="esp.testb",
            gold_column=3,
        ),
        _DSNER("conll03-ds", _DS_NER, "download/conll-KBMatching", zeros=True),
        _DSNER("bc5cdr-ds", _DS_NER, "download/bc5cdr-DictMatching"),
        _DSNER("mit-restaurant", _DS_NER, "download/mitrest-UniNER", sources=("uniner",)),
        # CrossNER's train.txt has only 100 sentences, so it changes places with dev.txt.
        *(
            Benchmark(f"crossner-{domain}", "zliucr/CrossNER", f"ner_data/{domain}", "dev.txt", "train.txt")
            for domain in ("ai", "literature", "music")
        ),
        _JsonLines(
            "genia",
            "yhcc/CNN_Nested_NER",
            "preprocess/outputs/genia",
            train="dev.jsonlines",
            valid="dev.jsonlines",
            test="test.jsonlines",
            train_records=1307,
        ),
        _JsonLines(
            "forum-drugs",
            "explosion/projects",
            "tutorials/ner_drugs/assets",
            train="drugs_training.jsonl",
            valid="drugs_training.jsonl",
            test="drugs_eval.jsonl",
            train_records=1000,
            dictionary_files=("tutorials/ner_drugs/assets/drugs_patterns.jsonl",),
        ),
        _Wrench(
            "bc5cdr-wrench",
            _CHMM,
            "data/BC5CDR",
            sources=(
                *("dictcore-chemical", "dictcore-chemical-exact", "dictcore-disease", "dictcore-disease-exact"),
                *("organic-chemical", "antibiotic", "disease-or-syndrome", "posthyphen", "extractedphrase"),
            ),
        ),
        _Wrench(
            "ncbi-wrench",
            _CHMM,
            "data/NCBI-Disease",
            sources=("coredictionaryuncased", "coredictionaryexact", "cancerlike", "bodyterms", "extractedphrase"),
        ),
    )
}


def find(source: Input | Path) -> tuple[Benchmark, str] | None:
    """The benchmark and split that `source` refers to, unless it is an existing path."""
    name, _, split = str(source).lower().partition(":")
    if name not in BENCHMARKS or Path(str(source)).exists():
        return None
    return BENCHMARKS[name], split or "train"


def load(reference: str) -> Corpus:
    """The corpus that `NAME` or `NAME:SPLIT` refers to."""
    name, _, split = reference.lower().partition(":")
    if name not in BENCHMARKS:
        raise unknown_name("benchmark", name, BENCHMARKS)
    benchmark, split = BENCHMARKS[name], split or "train"
    return Corpus.of(benchmark.records(split), complete=benchmark.is_complete(split))


@cache
def _pins() -> dict[tuple[str, str], tuple[str, str]]:
    """The commit and SHA-256 of each file."""
    rows = (line.split("\t") for line in Path(__file__).with_name("benchmarks.tsv").read_text("utf-8").splitlines()[1:])
    return {(repository, path): (commit, digest) for repository, commit, path, digest in rows}


def _fetch(repository: str, path: str) -> Path:
    commit, digest = _pins()[repository, path]
    if mirror := os.environ.get("WEAKTAG_MIRROR"):
        file = Path(mirror).expanduser() / repository / path
        if not file.is_file():
            raise WeaktagError(f"{file} is missing. Add it, or unset WEAKTAG_MIRROR to download it.")
        if not _matches(file, digest):
            raise WeaktagError(f"{file} has the wrong SHA-256. Replace it by the file of commit {commit}.")
        return file
    file = home() / "downloads" / repository / path
    if file.is_file() and _matches(file, digest):
        return file
    url = f"{_HOST}/{repository}/{commit}/{path}"
    import pooch  # Here, since it is slow to import and most commands download nothing.

    try:
        pooch.retrieve(url, f"sha256:{digest}", fname=file.name, path=file.parent)
    except (OSError, ValueError) as error:
        raise WeaktagError(
            f"Could not download {url} ({error}). Try again, or save it as DIR/{repository}/{path} and set "
            "WEAKTAG_MIRROR=DIR."
        ) from None
    return file


def _matches(file: Path, digest: str) -> bool:
    return hashlib.sha256(file.read_bytes()).hexdigest() == digest
