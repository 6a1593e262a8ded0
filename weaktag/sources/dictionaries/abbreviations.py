"""The abbreviations that a document defines, as in `overactive bladder (OAB)`, by Schwartz and Hearst's (2003) rule."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from weaktag.datasets.record import Record

_SHORT = r"[^\W_][\w.&/+-]{1,9}"
_BRACKET = re.compile(r"[(\[（]([^()\[\]（）;,]{2,150}+)[)\]）;,]")
_SHORT_FORM, _LAST_WORD = re.compile(_SHORT), re.compile(rf"(?<!\S){_SHORT}(?=\s*$)")
_WORD = re.compile(r"[^\W_]+")
_SENTENCE_END = re.compile(r"[.!?;:]\s")
_REACH = 200
"""Characters before a bracket in which its long form is looked for."""


@dataclass
class Abbreviations:
    """What the current document has defined so far. It must `read` the records in their order."""

    document: int | None = None
    long_forms: dict[str, str] = field(default_factory=dict)

    def read(self, record: Record) -> None:
        """A definition holds for all of its record, so for a title too, and for the document's later records."""
        if record.document is None or record.document != self.document:
            self.document, self.long_forms = record.document, {}
        self.long_forms |= reversed(list(_definitions(record.text)))

    def expanded(self, text: str) -> str:
        """With its abbreviations written out."""
        if not self.long_forms:
            return text
        return self.long_forms.get(_key(text)) or _WORD.sub(lambda it: self.long_forms.get(_key(it[0]), it[0]), text)

    def as_record(self) -> Record:
        """A record without words that defines the same, for a process that starts in the middle of the document."""
        text = "; ".join(f"{long} ({short})" for short, long in self.long_forms.items())
        return Record(text, (), (), document=self.document)


def _definitions(text: str) -> Iterator[tuple[str, str]]:
    """Each short form with its long form. Either may be the one in brackets."""
    for bracket in _BRACKET.finditer(text):
        inside, before = " ".join(bracket[1].split()), text[max(0, bracket.start() - _REACH) : bracket.start()]
        if _SHORT_FORM.fullmatch(inside) and (long := _long_form(inside, _SENTENCE_END.split(before)[-1])):
            yield _key(inside), long
        elif (short := _LAST_WORD.search(before)) and _long_form(short[0], inside) == inside:
            yield _key(short[0]), inside


def _long_form(short: str, text: str) -> str | None:
    """The fewest last words of `text` that have the short form's letters in order, and start with its first."""
    letters = "".join(_WORD.findall(_key(short).lower()))
    if short == short.lower() or len(letters) < 2:
        return None
    text = " ".join(text.split()[-min(len(letters) + 5, 2 * len(letters)) :])
    for word in reversed(list(_WORD.finditer(text))):
        long = text[word.start() :]
        rest = iter(long.lower())
        if next(rest) == letters[0] and all(letter in rest for letter in letters[1:]):
            return long if len(long) > len(short) and short not in long.split() else None
    return None


def _key(short: str) -> str:
    """`VSDs` and `VSD` are one abbreviation."""
    return short[:-1] if len(short) > 2 and short[-1] == "s" and short[-2].isupper() else short
