"""What the offsets of a record with a list of words count: characters, or words as in SpERT and GLiNER."""

from collections.abc import Sequence

from weaktag.datasets.formats.input_file import InputFile, shown
from weaktag.datasets.formats.offsets import Annotation, whole_number

CHARACTERS = "offsets count characters"
SPERT = "offsets count words, without the end"
GLINER = "offsets count words, with the end"
_OF_FORMAT = {"spert": SPERT, "gliner": GLINER, **dict.fromkeys(("doccano", "prodigy", "label-studio"), CHARACTERS)}
_FIXES = (
    "Give --format spert if they count words and the end is excluded, --format gliner if it is included, or "
    "--format prodigy if they count characters."
)


def counts_words(source: InputFile) -> bool:
    """Whether the user has said so."""
    return _OF_FORMAT.get(source.format) in (SPERT, GLINER)


def in_characters(
    annotations: Sequence[Annotation],
    text: str,
    words: Sequence[tuple[int, int]],
    usual: Sequence[str],
    source: InputFile,
    place: str,
) -> list[Annotation] | None:
    """The annotations with their words turned into characters, or None if they count characters already.

    `usual` has the units that the names of the record's fields suggest, the likeliest first. A file has one unit.
    """
    readings = {unit: _reading(annotations, words, unit) for unit in (CHARACTERS, SPERT, GLINER)}
    unit = _OF_FORMAT.get(source.format)
    if unit is None:
        edges = {start for start, _ in words}, {end for _, end in words}
        fitting = [unit for unit, read in readings.items() if read and all(_fits(one, text, *edges) for one in read)]
        earlier = [unit for unit in readings if unit in source.notes]
        quoted = all(isinstance(annotation.quote, str) for annotation in annotations)
        suggested = earlier or (fitting if len(fitting) == 1 and (quoted or not usual) else usual)
        unit = next((unit for unit in suggested if unit in fitting), None)
        if unit is None and fitting:
            cause = "do not count what those of earlier records do" if earlier else "may count words or characters"
            raise source.error(place, f"its offsets {cause}. {_FIXES}")
        unit = unit or (*earlier, *usual, CHARACTERS)[0]
    source.note(unit)
    if unit == CHARACTERS:
        return None
    if (read := readings[unit]) is None:
        given = shown([[annotation.start, annotation.end] for annotation in annotations])
        raise source.error(place, f"the spans {given} do not all lie within its {len(words)} words. {_FIXES}")
    # The quotation may have other spaces between its words than the text has.
    return [one._replace(quote=None) if _is_quoted_right(one, text) else one for one in read]


def _reading(annotations: Sequence[Annotation], words: Sequence[tuple[int, int]], unit: str) -> list[Annotation] | None:
    read = []
    for annotation in annotations:
        start, end = whole_number(annotation.start), whole_number(annotation.end)
        if start is None or end is None:
            return None
        if unit != CHARACTERS:
            last = end - (unit == SPERT)
            if not 0 <= start <= last < len(words):
                return None
            start, end = words[start][0], words[last][1]
        read.append(annotation._replace(start=start, end=end))
    return read


def _fits(annotation: Annotation, text: str, starts: set[int], ends: set[int]) -> bool:
    if isinstance(annotation.quote, str):
        return _is_quoted_right(annotation, text)
    return annotation.start < annotation.end and annotation.start in starts and annotation.end in ends


def _is_quoted_right(annotation: Annotation, text: str) -> bool:
    quote = annotation.quote
    return isinstance(quote, str) and "".join(quote.split()) == "".join(text[annotation.start : annotation.end].split())
