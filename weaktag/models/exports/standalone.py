"""The code that an export carries, so that it tags without weaktag. It is weaktag's own, copied and never loaded."""

import re
from pathlib import Path

PACKAGE = "tag_dictionaries"
"""The folder beside `tag.py` with the modules that apply dictionaries."""

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"(?m)^from weaktag\.([\w.]+) import")
"""Not an indented one, which an export never runs."""


def script() -> str:
    """`tag.py` as one file: the code of `inference.py` stands in place of its import."""
    own, shared = _code("models.exports.tag"), _code("models.inference")
    return _renamed(re.sub(r"(?m)^from weaktag\.models\.inference import .*$", lambda _: shared, own))


def write_package(folder: Path) -> None:
    """Copy `sources/overrides.py` and all that it imports."""
    modules = ["sources.overrides"]
    for module in modules:
        code, path = _code(module), _path(folder / PACKAGE, module)
        modules += [name for name in dict.fromkeys(_IMPORT.findall(code)) if name not in modules]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_renamed(code), encoding="utf-8")


def _renamed(code: str) -> str:
    return re.sub(r"(?m)^( *from )weaktag\.", rf"\1{PACKAGE}.", code)


def _code(module: str) -> str:
    return _path(_ROOT, module).read_text(encoding="utf-8")


def _path(package: Path, module: str) -> Path:
    return package.joinpath(*module.split(".")).with_suffix(".py")
