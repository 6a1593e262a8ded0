"""Moved."""

from weaktag.datasets.formats.output import Records  # noqa: F401
from weaktag.evaluation.reports import run_html  # noqa: F401
