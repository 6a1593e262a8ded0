"""Moved to `weaktag.evaluation.scores`."""

from weaktag.evaluation.scores import was_seen  # noqa: F401
