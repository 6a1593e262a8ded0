"""Train named-entity taggers without a fully labelled corpus."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from weaktag.errors import WeaktagError

if TYPE_CHECKING:
    from weaktag.commands.audit import audit
    from weaktag.commands.compare import compare
    from weaktag.commands.export import export
    from weaktag.commands.load import load
    from weaktag.commands.records import label, score
    from weaktag.commands.sweep import sweep
    from weaktag.commands.train import train

__version__ = "0.1.0"
__all__ = ["WeaktagError", "audit", "compare", "export", "label", "load", "score", "sweep", "train"]

# Here, since torch and transformers may import ONNX Runtime too, and it reads this only once.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that `import weaktag` and `weaktag --help` do not wait for torch.
_MODULES = {
    "audit": "weaktag.commands.audit",
    "compare": "weaktag.commands.compare",
    "export": "weaktag.commands.export",
    "label": "weaktag.commands.records",
    "load": "weaktag.commands.load",
    "score": "weaktag.commands.records",
    "sweep": "weaktag.commands.sweep",
    "train": "weaktag.commands.train",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'weaktag' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
