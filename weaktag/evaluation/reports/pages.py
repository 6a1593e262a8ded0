"""Moved to `weaktag.evaluation.reports`."""

from weaktag.evaluation.reports import audit_page  # noqa: F401
