"""Getting a fit to a Ray worker, with the user's code that it needs."""

import site
import sys
from pathlib import Path
from types import ModuleType

from ray import cloudpickle

from weaktag.models.training.fit import Fit
from weaktag.platform.store import Store


def pickled(store: Store, fit: Fit) -> bytes:
    """A fit with the code of the user's own modules inside it, since workers may be unable to import them."""
    modules = [
        module for module in _own_modules(fit) if module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps((store, fit))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _own_modules(fit: Fit) -> list[ModuleType]:
    """The packages that define the fit's objectives and are not installed, and those imported from beside them."""
    packages = {name: module for name, module in list(sys.modules.items()) if "." not in name and name != "weaktag"}
    defining = {type(stage.objective).__module__.split(".")[0] for stage in fit.stages} & packages.keys()
    if not defining:
        return []
    installed = {Path(folder).resolve() for folder in (*site.getsitepackages(), site.getusersitepackages())}
    folders = {Path.cwd(), *(_imported_from(packages[name]) for name in defining)} - installed - {None}
    return [
        module for name, module in packages.items() if _imported_from(module) in folders and module.__name__ == name
    ]


def _imported_from(module: ModuleType) -> Path | None:
    attributes = getattr(module, "__dict__", {})
    place = next(iter(attributes.get("__path__", ())), None) or attributes.get("__file__")
    return Path(place).resolve().parent if isinstance(place, str) and Path(place).is_absolute() else None
