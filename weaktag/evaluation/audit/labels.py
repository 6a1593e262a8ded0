"""Moved to `weaktag.evaluation.votes`."""

from weaktag.evaluation.votes import Suspect, missed_entities, suspect_labels  # noqa: F401
