"""Train named-entity taggers from a dictionary or from incomplete annotations."""

__version__ = "0.1.0"
