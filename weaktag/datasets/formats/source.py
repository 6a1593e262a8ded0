"""The former home of `input_file`'s names, until their last importers have moved."""

from weaktag.datasets.formats.input_file import InputFile as Source
from weaktag.datasets.formats.input_file import ReadOptions, shown, suffix_of

__all__ = ["ReadOptions", "Source", "shown", "suffix_of"]
