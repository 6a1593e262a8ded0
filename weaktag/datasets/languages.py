"""Moved to `weaktag.datasets.words`."""

from weaktag.datasets.words import OPENING, SCRIPTS, language_code, language_of  # noqa: F401
