"""Where weaktag keeps what outlives a command."""

import os
from pathlib import Path


def home() -> Path:
    """The folder for the store, cached features, downloads and the default MLflow database."""
    return Path(os.environ.get("WEAKTAG_HOME") or Path.home() / ".weaktag").expanduser().resolve()
