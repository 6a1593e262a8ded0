"""Train named-entity taggers from a dictionary or from incomplete annotations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from weaktag.errors import WeaktagError

if TYPE_CHECKING:
    from weaktag.corpora import label, score
    from weaktag.platform.runs.auditing import audit
    from weaktag.platform.runs.exporting import export
    from weaktag.platform.runs.run_folder import load
    from weaktag.platform.runs.train import train
    from weaktag.platform.sweeps.driver import sweep

__version__ = "0.1.0"
__all__ = ["WeaktagError", "audit", "export", "label", "load", "score", "sweep", "train"]

# Imported on first use, so that `import weaktag` and `weaktag --help` do not wait for torch.
_MODULES = {
    "audit": "weaktag.platform.runs.auditing",
    "export": "weaktag.platform.runs.exporting",
    "label": "weaktag.corpora",
    "load": "weaktag.platform.runs.run_folder",
    "score": "weaktag.corpora",
    "sweep": "weaktag.platform.sweeps.driver",
    "train": "weaktag.platform.runs.train",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'weaktag' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
