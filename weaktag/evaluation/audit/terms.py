"""Moved to `weaktag.evaluation.audit`."""

from weaktag.evaluation.audit import Term, advise  # noqa: F401
