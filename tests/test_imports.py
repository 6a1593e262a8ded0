import ast
from pathlib import Path

import pytest

import weaktag

PACKAGE = Path(weaktag.__file__).parent
LAYERS = ("datasets", "models sources evaluation", "algorithms", "platform", "commands", "review", "cli")
LEVELS = {name: level for level, layer in enumerate(LAYERS) for name in layer.split()}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import, which this test cannot follow"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LEVELS)
def test_imports_run_one_way(layer):
    forbidden = {f"weaktag.{other}" for other, level in LEVELS.items() if level > LEVELS[layer]}
    files = list((PACKAGE / layer).rglob("*.py"))
    upward = [(path, name) for path in files for name in imported(path) if ".".join(name.split(".")[:2]) in forbidden]
    assert files
    assert upward == []
