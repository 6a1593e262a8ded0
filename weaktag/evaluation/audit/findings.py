"""Moved to `weaktag.evaluation.audit`."""

from weaktag.evaluation.audit import Findings, examine  # noqa: F401
