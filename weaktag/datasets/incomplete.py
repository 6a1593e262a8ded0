"""Moved to `weaktag.datasets.tags`."""

from weaktag.datasets.tags import keep_share  # noqa: F401
