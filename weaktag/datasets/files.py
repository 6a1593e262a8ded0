"""Read and write corpora in any format."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from weaktag.datasets import benchmarks
from weaktag.datasets.corpus import Corpus, Record
from weaktag.datasets.formats import plain
from weaktag.datasets.formats.catalogue import EXTENSIONS, FORMATS, format_of, named_format
from weaktag.datasets.formats.input_file import InputFile, ReadOptions, suffix_of
from weaktag.datasets.formats.output import record_json, text_output
from weaktag.datasets.formats.records import read_rows
from weaktag.datasets.formats.standoff import partner
from weaktag.datasets.in_memory import InMemory, Input
from weaktag.datasets.tags import mark_partial
from weaktag.errors import WeaktagError, counted, unknown_name

__all__ = ["ReadOptions", "read_corpus", "read_records", "record_json", "write_records"]


log = logging.getLogger(__name__)

_DEFAULTS = ReadOptions()
_ABOUT_THE_FOLDER = ("types", "readme", "license", "licence")


def read_records(
    source: Input | Path, options: ReadOptions = _DEFAULTS, *, labels: bool = True, gold: bool = False
) -> Iterator[Record]:
    """Stream a file, a folder, "-" or a benchmark. A missing input is reported at once, not at the first record.

    At the end, one line of the log says how the input was read. `gold` skips a folder's texts that nobody annotated.
    """
    if options.format:
        named_format(options.format)
    if options.record not in (None, *plain.RECORDS):
        raise unknown_name("--record", str(options.record), plain.RECORDS)
    if options.tag_column in ("none", "NONE"):
        options, labels = replace(options, tag_column=None), False
    if isinstance(source, InMemory):
        whole = InputFile(Path(source.name), options, labels)
        records = _read_memory(source, whole)
    elif found := benchmarks.find(source):
        whole = InputFile(Path(source), options, labels)
        whole.format = "a benchmark"
        records = found[0].records(found[1])
        records = records if labels else map(Record.without_labels, records)
    else:
        whole = InputFile(None if str(source) == "-" else _existing(source), options, labels)
        records = _read_folder(whole.path, whole, gold) if whole.path and whole.path.is_dir() else _read_file(whole)
    records = _accounted(records, whole)
    return map(mark_partial, records) if options.partial and labels else records


def read_corpus(
    source: Input | Path, options: ReadOptions = _DEFAULTS, *, complete: bool, labels: bool = True
) -> Corpus:
    """`complete` is what the caller assumes. Unknown words, `partial` and a benchmark's weak labels overrule it."""
    table = Corpus.of(checked_records(source, options, labels=labels, gold=complete and labels), complete=False).table
    unknown = any(len(chunk.flatten()) for chunk in table["unknown"].chunks)
    return Corpus(table, complete and labels and may_be_complete(source, options) and not unknown)


def checked_records(source: Input | Path, options: ReadOptions, *, labels: bool, gold: bool) -> Iterator[Record]:
    """`read_records` for an input that is used whole: it must have some text, and its types should differ clearly."""
    has_words, types = False, set[str]()
    for record in read_records(source, options, labels=labels, gold=gold):
        has_words = has_words or bool(record.words if options.split else record.text.strip())
        types.update([span.label for span in record.spans])
        yield record
    if not has_words:
        name = "Standard input" if str(source) == "-" else source
        raise WeaktagError(f"{name} is empty: it holds no text that can be used.")
    for one, other in pairwise(sorted(types, key=lambda label: (label.lower(), label))):
        if one.lower() == other.lower():
            log.warning("%s: the types %s and %s differ only in letter case, and count as two.", source, one, other)


def may_be_complete(source: Input | Path, options: ReadOptions) -> bool:
    """Not if the user says that it is partial, nor if it is a benchmark's weak labels."""
    found = benchmarks.find(source)
    return not options.partial and (found is None or found[0].is_complete(found[1]))


def write_records(records: Iterable[Record], destination: str | Path | None, format: str | None = None) -> None:
    """Stream to a file, which appears only once it is whole. None is standard output, JSON Lines by default."""
    path = None if destination is None or str(destination) == "-" else Path(destination).expanduser()
    if format:
        format = named_format(format)
    elif path is None or path.is_fifo() or path.is_char_device():
        format = "jsonl"
    else:
        format = EXTENSIONS.get(suffix_of(path))
    chosen = FORMATS.get(format or "")
    if not chosen or not chosen.write:
        written = ", ".join(name for name, known in FORMATS.items() if known.write)
        raise WeaktagError(
            f"Cannot write {path or 'standard output'}{f' as {format}' if format else ''}. End its name in .jsonl, "
            f".csv, .conll or .parquet, or give --to one of {written}."
        )
    if path is None and chosen.open is not text_output:
        raise WeaktagError(f"{format} cannot go to standard output. Name a destination with -o.")
    with chosen.open(path) as output:
        chosen.write(records, output)


def folder_files(path: Path, options: ReadOptions) -> tuple[list[Path], ReadOptions]:
    """The files that reading the folder would read, in order, and the options that read each."""
    with InputFile(path, options) as folder:
        return _files_in(path, folder)


def as_part_of_folder(records: Iterable[Record], name: str, first_document: int) -> Iterator[Record]:
    """One file's records, with its name as the field `file`, and its documents counted from `first_document`."""
    numbers: dict[int, int] = {}
    for record in records:
        fields = {**record.fields, "file": record.fields.get("file", name)}
        if record.document is not None:
            record = replace(record, document=numbers.setdefault(record.document, first_document + len(numbers)))
            fields.pop("document", None)
        yield replace(record, fields=fields)


def _existing(source: str | Path) -> Path:
    try:
        path = Path(source).expanduser()
        if str(source) and path.exists():
            return path
    except (OSError, RuntimeError) as error:
        raise WeaktagError(f"Cannot read {str(source)[:200]}: {getattr(error, 'strerror', error)}.") from None
    hint = "" if re.search(r"[./\\]", str(source)) else f" Nor is it a benchmark: {', '.join(benchmarks.BENCHMARKS)}."
    raise WeaktagError(f"{source} does not exist.{hint or ' Check the path.'}")


def _accounted(records: Iterable[Record], file: InputFile) -> Iterator[Record]:
    count = entities = 0
    for record in records:
        count, entities = count + 1, entities + len(record.spans)
        yield record
    how = f" ({', '.join(list(file.notes)[:12])})" if file.notes else ""
    found = "1 entity" if entities == 1 else f"{entities:,} entities"
    found = found if file.labels or file.format == "text" else "no labels read"
    others = ", ".join(counted(number, noun) for noun, number in file.passed_over.items())
    rest = f" Passed over {others}." if others else ""
    log.info("Read %s as %s%s: %s, %s.%s", file.name, file.format, how, counted(count, "record"), found, rest)


def _read_memory(data: InMemory, file: InputFile) -> Iterator[Record]:
    with file:
        file.format = "Python data"
        file.unit = FORMATS[named_format(file.options.format)].unit if file.options.format else None
        yield from read_rows(data.rows(file.options.text_column), file, data.tag_names)


def _read_file(file: InputFile, folder: InputFile | None = None) -> Iterator[Record]:
    with file:
        options = file.options
        file.format = format_of(file)
        file.unit = FORMATS[file.format].unit
        if options.record and file.format != "text" and not folder:
            raise file.error(None, f"--record applies to plain text, and this is {file.format}. Leave it out.")
        try:
            yield from FORMATS[file.format].read(file)
        except WeaktagError as error:
            if options.format or file.format in ("text", "brat") or EXTENSIONS.get(file.suffix, "text") != "text":
                raise
            raise WeaktagError(f"{error} (It was taken for {file.format}. For prose, give --format text.)") from None
        if folder:
            folder.adopt_counts(file)


def _read_folder(path: Path, folder: InputFile, gold: bool) -> Iterator[Record]:
    with folder:
        files, options = _files_in(path, folder)
        if gold and options.format == "brat":
            annotated = [file for file in files if partner(file, ".ann")]
            folder.count("text", "skipped for having no .ann file", len(files) - len(annotated))
            files = annotated
        formats: Counter[str] = Counter()
        documents = 0
        for file in files:
            source = InputFile(file, options, folder.labels)
            for record in as_part_of_folder(_read_file(source, folder), file.relative_to(path).as_posix(), documents):
                documents = documents if record.document is None else max(documents, record.document + 1)
                yield record
            formats[source.format] += 1
        folder.format = " and ".join(counted(number, f"{name} file") for name, number in formats.items())


def _files_in(path: Path, folder: InputFile) -> tuple[list[Path], ReadOptions]:
    options = folder.options
    visible = [
        file
        for file in sorted(path.rglob("*"))
        if not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(path).parts)
    ]
    links = sum(file.is_symlink() and not file.is_file() for file in visible)
    folder.count("link", "passed over for leading to a folder or to nothing", links)
    found = [file for file in visible if file.is_file()]
    every = [file for file in found if file.stem.lower() not in _ABOUT_THE_FOLDER or partner(file, ".ann")]
    folder.pass_over("README, LICENSE or types file", len(found) - len(every))
    if named_format(options.format) == "brat" if options.format else any(suffix_of(file) == ".ann" for file in every):
        options = replace(options, format="brat")
        # An .ann file is read through its text, unless that is missing, which has to be said.
        files = [f for f in every if suffix_of(f) == ".txt" or (suffix_of(f) == ".ann" and not partner(f, ".txt"))]
        others = sum(suffix_of(file) in EXTENSIONS and suffix_of(file) not in (".txt", ".ann") for file in every)
        folder.count("file", "passed over for not being brat's, in a folder that has .ann files", others)
    else:
        files = [file for file in every if suffix_of(file) in EXTENSIONS] or (every if options.format else [])
        folder.count("file", "passed over for an unknown extension", len(every) - len(files))
    if not files:
        raise folder.error(None, f"the folder has no file that ends in {', '.join(sorted(EXTENSIONS))}.")
    splits = {re.split(r"[^a-z]", file.relative_to(path).parts[0].lower())[0] for file in files}
    if "train" in splits and splits & {"dev", "valid", "validation", "test"}:
        raise folder.error(None, "the folder holds both training and evaluation files. Name the one to read.")
    return files, options
