"""Moved to `weaktag.evaluation.votes`."""

from weaktag.evaluation.votes import choose_sentences, pre_annotations  # noqa: F401
