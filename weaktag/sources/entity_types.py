"""Bring the sources' types into one scheme: `--map`, one spelling for each, and none that a file made up."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from weaktag.datasets.spans import NOT_AN_ENTITY
from weaktag.sources.dictionaries.spelling import type_key
from weaktag.sources.source import INPUT, LABELS
from weaktag.sources.text import Labelling

log = logging.getLogger(__name__)

_RARE = 0.1

Renaming = Mapping[tuple[str, str], str | None]
"""For a source's name and one of its types: the type that it becomes, or None if its spans are dropped."""


def renaming(labellings: Sequence[Labelling], mapped: Mapping[str, str]) -> Renaming:
    """The earliest source that has a type decides its spelling. `mapped` does not apply to the input's own labels."""
    targets = {type_key(old): new for old, new in mapped.items()}
    spellings = {type_key(new): new for new in mapped.values()}
    counts = {it.name: Counter(label for span in it.entities for label in span.labels) for it in labellings}
    names: dict[tuple[str, str], str | None] = {}
    for source in labellings:
        for label, count in counts[source.name].most_common():
            key = type_key(label)
            if source.kind == INPUT:
                new = spellings[key] = label
            elif key in targets:
                new = targets[key]
            elif (new := spellings.setdefault(key, label)) != label:
                log.warning("%s: read the type %r as %r (%s).", source.name, label, new, _spans(count))
            names[source.name, label] = None if new == NOT_AN_ENTITY else new
    given = {type_key(label) for it in labellings if it.kind != INPUT for label in counts[it.name]}
    for old in (old for old in mapped if type_key(old) not in given):
        log.warning("--map %s=%s changes nothing: no source gives the type %s in this text.", old, mapped[old], old)
    for source in labellings:
        if source.kind == LABELS and not source.trusted:
            known = {new for (name, _), new in names.items() if name != source.name} | set(mapped.values())
            own = {label: names[source.name, label] for label in counts[source.name]}
            for label in _made_up(own, counts[source.name], known):
                names[source.name, label] = None
                log.warning(
                    "%s: skipped %s of the type %r, which no other source has. --map '%s=%s' keeps it.",
                    *(source.name, _spans(counts[source.name][label]), label, label, label),
                )
    return names


def renamed(source: Labelling, names: Renaming, mapped: Mapping[str, str]) -> Labelling:
    """A type that `names` lacks, since it is only in another text, follows `mapped` alone."""
    targets = {type_key(old): None if new == NOT_AN_ENTITY else new for old, new in mapped.items()}
    changed = {}
    for labels in {span.labels for span in source.entities}:
        new = (names.get((source.name, label), targets.get(type_key(label), label)) for label in labels)
        if (kept := tuple(dict.fromkeys(filter(None, new)))) != labels:
            changed[labels] = kept
    if not changed:
        return source
    pairs = ((span, changed.get(span.labels, span.labels)) for span in source.spans)
    return replace(source, spans=[replace(span, label=new[0], alternatives=new[1:]) for span, new in pairs if new])


def _made_up(new: Mapping[str, str | None], counts: Counter[str], known: set[str | None]) -> list[str]:
    """The rare types that only this file has, if most of its spans follow the others' scheme."""
    totals: Counter[str] = Counter()
    for label, name in new.items():
        if name:
            totals[name] += counts[label]
    if 2 * sum(count for name, count in totals.items() if name in known) < totals.total():
        return []
    rare = {name for name, count in totals.items() if name not in known and count <= max(1, _RARE * totals.total())}
    return [label for label, name in new.items() if name in rare]


def _spans(count: int) -> str:
    return f"{count:,} span{'s' * (count > 1)}"
