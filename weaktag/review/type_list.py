"""The entity types that the page offers. Each keeps its key for as long as it exists."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from weaktag.datasets.spans import NOT_AN_ENTITY
from weaktag.errors import WeaktagError, unknown_name
from weaktag.review.answers import Answers, TypeChange
from weaktag.sources.dictionaries.spelling import type_key
from weaktag.sources.guidelines import MAX_TYPES, Guideline

_NAME = re.compile(r"[^\s|]{1,40}")


class TypeList:
    """The types of the guidelines and the labels, and those that only the answers have. Only the last can be changed.

    `slots` is the order of the keys so far. A type that is gone leaves its name there, as a gap for the next new one.
    """

    def __init__(self, guidelines: Mapping[str, Guideline], slots: Sequence[str]) -> None:
        self._guidelines = {type_key(name): (name, guideline) for name, guideline in guidelines.items()}
        self.slots = list(slots)
        self.examples = [example for guideline in guidelines.values() for example in guideline.examples]
        self.described: list[str] = []
        self.given: list[str] = []
        self.names: list[str] = []

    def update(self, answers: Answers, labelled: Sequence[str] | None = None) -> None:
        """Follow a change of the answers, or of the `labelled` types."""
        if labelled is not None:
            spelt = {type_key(name): name for name in labelled}
            self.described = [spelt.get(key, name) for key, (name, _) in self._guidelines.items()]
            self.given = list(dict.fromkeys([*self.described, *labelled]))
        used = (label for saved in answers.current.values() for label in saved.answer.labels if label != NOT_AN_ENTITY)
        names, slots = dict.fromkeys([*self.given, *answers.added_types, *used]), list(self.slots)
        for name in (name for name in names if name not in slots):
            gaps = [at for at, old in enumerate(slots) if old not in names]
            # A renamed type has just left its own gap.
            at = min(gaps, key=lambda at: slots[at] not in self.names, default=len(slots))
            slots[at : at + 1] = [name]
        self.slots, self.names = slots, [name for name in slots if name in names]

    def as_json(self, learnt: Collection[str]) -> list[dict[str, Any]]:
        """`learnt` are the types of which the tagger has examples."""
        return [
            {"name": name, "number": number, "own": name not in self.given, "learnt": name in learnt}
            | self._guidelines.get(type_key(name), (name, Guideline()))[1]._asdict()
            for number, name in enumerate(self.slots, 1)
            if name in self.names
        ]

    def check(self, name: str) -> None:
        if name not in self.names:
            raise unknown_name("type", name, self.names)

    def check_change(self, change: TypeChange) -> None:
        """A new name that another type has merges the two."""
        old, new = change.old_type, change.new_type
        if old is not None:
            self.check(old)
        if old in self.given:
            raise WeaktagError(f"{old} comes from your labels or guidelines, so change it there, or with --map.")
        if old == new or (old is None and new in self.names):
            raise WeaktagError("That changes no type.")
        if new is None or new in self.names:
            return
        if type_key(new) == type_key(NOT_AN_ENTITY) or not (_NAME.fullmatch(new) and new.isprintable()):
            raise WeaktagError(f"{new[:60]!r} cannot be a type. Use up to 40 characters, without a space or a |.")
        for name in (name for name in self.names if name != old and type_key(name) == type_key(new)):
            raise WeaktagError(f"There is already a type {name}.")
        if old is None and len(self.names) >= MAX_TYPES:
            raise WeaktagError(f"A tagger can have up to {MAX_TYPES} types.")
