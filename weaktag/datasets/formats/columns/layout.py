"""Work out which column of a column file holds the words and which the tags."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.tags import parse_tag

_WORD_NAMES = ("word", "words", "token", "tokens", "form", "text")
_TAG_NAMES = ("tag", "tags", "label", "labels", "ner", "ne", "ner_tag", "ner_tags", "entity", "bio", "iob", "gold")
_SENTENCE_NAMES = ("sentence", "sentence #", "sentence_id", "sentence id", "sent_id", "sentence_idx")
_PHRASES = frozenset({"NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"})


@dataclass(frozen=True)
class Layout:
    """Columns count from 0."""

    width: int
    word: int
    tag: int | None = None
    prefixed: bool = False
    """The tags have prefixes, so a bare word among them is a mistake and not a type."""
    numbered: bool = False
    """The tags are type numbers, 0 for O."""
    sentence: int | None = None
    idle: tuple[int, ...] = ()
    """Label columns that were passed over because they began with nothing but O or 0."""

    @cached_property
    def used(self) -> Sequence[int]:
        """A row that is empty in these columns is a blank line, whatever else a spreadsheet put in it."""
        return range(self.width) if self.tag is None else (self.word, self.tag)


def is_header(cells: Sequence[str], source: InputFile) -> bool:
    names = {cell.lower() for cell in cells}
    words = {*_WORD_NAMES, str(source.options.word_column or "word").lower()}
    return any(not name.isdecimal() for name in names & words) and any(names_tags(name, source) for name in names)


def names_tags(cell: str, source: InputFile) -> bool:
    return cell.lower() in (*_TAG_NAMES, str(source.options.tag_column or "tag").lower()) and not cell.isdecimal()


def types_file(source: InputFile) -> Path | None:
    """The file that names the type numbers, if there is one."""
    path = source.path and source.path.with_name("types.txt")
    return path if path and path.is_file() else None


def find_layout(rows: Sequence[Sequence[str]], header: Sequence[str], source: InputFile) -> Layout:
    """The layout of a file that starts with `rows`, none of which is blank."""
    regular = [row for row in rows if len(row) == len(header)] or regular_rows(rows)
    columns = list(zip(*regular, strict=True))
    names = [name.lower() for name in header] if len(header) == len(columns) else []
    word = _chosen(source.options.word_column, "--word-column", columns, names, source)
    tag = _chosen(source.options.tag_column, "--tag-column", columns, names, source) if source.labels else None
    if word is None:
        word = next((names.index(name) for name in _WORD_NAMES if name in names), None)
    sentence = next((names.index(name) for name in _SENTENCE_NAMES if name in names), None)

    others = [index for index in range(len(columns)) if index not in (word, sentence)]
    tagged = [index for index in others if holds_tags(columns[index])]
    tagged = [index for index in tagged if index] or tagged
    tagged = [index for index in tagged if not _holds_phrases(columns[index])] or tagged
    if word is None:
        free = [index for index in range(len(columns)) if index != tag and index not in tagged]
        word = next((index for index in free if not _counts(columns[index])), free[0] if free else 0)
    if len(columns) == 1:
        if sum("," in cell or ";" in cell for cell in columns[0]) > max(1, len(regular) / 2):
            raise source.error(None, "its columns are separated by commas or semicolons. Use --format csv.")
        return Layout(1, 0)
    if not source.labels:
        if not (tagged or names or source.options.word_column or any(map(holds_numbers, columns))):
            raise source.error(None, f"{_listing(columns)} Name the words with --word-column, or use --format text.")
        return Layout(len(columns), word, sentence=sentence)

    idle: list[int] = []
    if tag is None:
        numbered = [index for index in others if index > word and holds_numbers(columns[index])]
        idle = [index for index in numbered if tagged and set(columns[index]) == {"0"}]
        if any(set(columns[index]) != {"O"} for index in tagged):
            idle += [index for index in tagged if set(columns[index]) == {"O"}]
        found = [index for index in sorted(tagged + numbered) if index not in idle]
        found = found or [index for index, name in enumerate(names) if name in _TAG_NAMES]
        if len(found) != 1:
            cause = (
                f"columns {' and '.join(str(i + 1) for i in found)} hold labels" if found else "no column holds tags"
            )
            raise source.error(None, f"{cause}. {_listing(columns)} Choose one with --tag-column.")
        tag = found[0]
    if tag == word:
        raise source.error(None, f"column {tag + 1} cannot hold both words and tags. {_listing(columns)}")
    entity_tags = [parsed for parsed in map(parse_tag, columns[tag]) if parsed.labels]
    prefixed = bool(entity_tags) and sum(bool(parsed.position) for parsed in entity_tags) >= len(entity_tags) / 2
    return Layout(len(columns), word, tag, prefixed, all(map(str.isdecimal, columns[tag])), sentence, tuple(idle))


def column_index(choice: int | str, names: Sequence[str], width: int) -> int | None:
    """The column that the user means by a name, in any letter case, or by a number from 1."""
    wanted = str(choice).strip().lower()
    lowered = [name.strip().lower() for name in names]
    if wanted in lowered:
        return lowered.index(wanted)
    return int(wanted) - 1 if wanted.isdecimal() and 1 <= int(wanted) <= width else None


def _chosen(
    choice: int | str | None, option: str, columns: Sequence[Sequence[str]], names: Sequence[str], source: InputFile
) -> int | None:
    if choice is None:
        return None
    index = column_index(choice, names, len(columns))
    if index is None:
        raise source.error(None, f"{option} {choice} names no column. {_listing(columns)}")
    return index


def regular_rows(rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width > 1), default=0)
    return [row for row in rows if len(row) == width]


def holds_tags(column: Sequence[str]) -> bool:
    marked = [cell for cell in column if parse_tag(cell).position]
    if not set(marked) - {"-", "_"}:
        return False
    # Bare types, as in "LOC O ORG", are told from words by being few, and by the O among them.
    bare = {cell for cell in column if not parse_tag(cell).position}
    return len(marked) > len(column) / 2 or (
        marked.count("O") >= len(column) / 5 and len(bare) <= 200 and all(cell[:1].isupper() for cell in bare)
    )


def _holds_phrases(column: Sequence[str]) -> bool:
    types = {label for cell in column for label in parse_tag(cell).labels}
    return bool(types) and types <= _PHRASES


def holds_numbers(column: Sequence[str]) -> bool:
    return all(cell.isdecimal() and len(cell) <= 3 for cell in column)


def _counts(column: Sequence[str]) -> bool:
    return all(cell.replace("-", "").replace(".", "").isdecimal() or not cell for cell in column)


def _listing(columns: Sequence[Sequence[str]]) -> str:
    samples = (", ".join(map(shown, list(dict.fromkeys(column))[:3])) for column in columns[:12])
    return "The columns are " + "; ".join(f"{number}: {sample}" for number, sample in enumerate(samples, 1)) + "."
