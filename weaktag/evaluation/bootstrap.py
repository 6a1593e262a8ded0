"""Moved to `weaktag.evaluation.scores`."""

from weaktag.evaluation.scores import interval, paired_p_value, total_f1  # noqa: F401
