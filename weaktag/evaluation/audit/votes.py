"""Moved to `weaktag.evaluation.votes`."""

from weaktag.evaluation.votes import Votes, string_folds, word_keys  # noqa: F401
