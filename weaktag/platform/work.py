"""The former home of `Observer`, until its last importers have moved."""

from weaktag.platform.runners import Observer

__all__ = ["Observer"]
