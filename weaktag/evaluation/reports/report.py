"""Moved to `weaktag.evaluation.reports`."""

from weaktag.evaluation.reports import Tagged, opening_of, report_page  # noqa: F401
