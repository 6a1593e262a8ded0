"""What a source of labels is. Dictionaries, patterns, files of spans, taggers and plugins all subclass `Source`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from weaktag.datasets.corpus import Record
from weaktag.datasets.spans import Span
from weaktag.datasets.words import DEFAULT_SPLITTER, Splitter
from weaktag.options import SourceOptions

INPUT, DICTIONARY, PATTERN, RULE, LABELS, TAGGER = "input", "dictionary", "pattern", "rule", "labels", "tagger"
"""The kinds of sources. `INPUT` is the input's own labels."""
RULES = (DICTIONARY, PATTERN, RULE)
MODEL = "model"
"""The name under which `weaktag tag` lists its tagger among a span's sources."""


@dataclass(frozen=True, slots=True)
class Found:
    """What a source found in one record. Offsets count the characters of `record.text`."""

    spans: Sequence[Span] = ()
    """They may overlap, and may have a `score` from 0 to 1 and an `id`. Each is widened to whole words."""
    unseen: Sequence[tuple[int, int]] = ()
    """The start and end of each part that the source did not look at. Its silence there is no vote."""


@dataclass(frozen=True)
class SourceContext:
    """What a source may need to know beside its argument."""

    name: str
    """What messages and reports call this source."""
    options: SourceOptions
    splitter: Splitter = DEFAULT_SPLITTER
    seed: int = 0


class Source:
    """Something that labels text. A subclass needs only `label`.

    It is made before any text is read, so its constructor is the place to refuse a wrong argument with `WeaktagError`.

    Args:
        argument: What follows the `=` in `--source NAME=ARGUMENT`, or an empty string.
        context: The source's name and the command's options.
    """

    kind: ClassVar[str] = RULE
    """How far it is trusted at first.

    A `"rule"` is taken to be precise, and its spans of the type O remove those of other sources. A `"tagger"` is
    trusted less the more often it labels a string in one place and not in another. So are `"labels"`, as from an
    annotator or a language model, whose rare types are also dropped if no other source has them.
    """

    def __init__(self, argument: Any, context: SourceContext) -> None:
        self.argument, self.context = argument, context

    def prepare(self, texts: Mapping[str, Sequence[Record]]) -> None:
        """See all the text before labelling any, for example to choose which sentences are worth a request.

        `texts` has `"input"`, and any of `"dev"`, `"test"` and `"clean"`. Only the clean records have their spans.
        `weaktag tag` does not call this: there, what a source finds in a record must not depend on other records.
        """

    def label(self, records: Iterable[Record]) -> Iterable[Found | None]:
        """Yield what is found in each record, in order, or None for a record that the source did not look at.

        It is called once for each text. `records` may be a stream: read ahead for a batch, and no further.
        """
        raise NotImplementedError

    def finish(self) -> None:
        """Called when all text is labelled. Log what the user should know, or raise `WeaktagError`."""
