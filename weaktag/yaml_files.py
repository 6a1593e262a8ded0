"""Reading a YAML file that a user typed. A mistake in it is refused with its line."""

from pathlib import Path
from typing import Any

import yaml

from weaktag.errors import WeaktagError

MAX_BYTES = 1 << 20


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


class _TextLoader(_Loader):
    yaml_implicit_resolvers = {}  # noqa: RUF012


def read_yaml(path: Path, kind: str, *, as_text: bool = False) -> tuple[yaml.Node | None, Any]:
    """The file's nodes, which know their lines, and its content. `kind` is what messages call such a file.

    With `as_text`, every value stays as it is typed. Otherwise YAML reads `NO` as false, and `12:30` as 750.
    """
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise WeaktagError(f"{path} is over {MAX_BYTES >> 20} MB, so it is no {kind}.")
        loader = (_TextLoader if as_text else _Loader)(content.decode("utf-8-sig"))
        root = loader.get_single_node()
        return root, root and loader.construct_document(root)
    except OSError as error:
        raise WeaktagError(f"Cannot read the {kind} {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise WeaktagError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "Give each key once, indent with spaces, put one after each colon, and quote a value that holds a colon."
        raise WeaktagError(f"{path}, line {line}: not valid YAML ({error.problem}). {fix}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise WeaktagError(f"{path} is not valid YAML ({' '.join(str(error).split())}).") from None
