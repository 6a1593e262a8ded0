"""A command's arguments and flags, made from the model of its options."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, cast, get_args, get_origin

import typer
from pydantic.fields import FieldInfo
from typer.core import TyperCommand, TyperOption

from weaktag.errors import OptionError, WeaktagError
from weaktag.options import Options, flags

Function = Callable[..., None]


class Command(TyperCommand):
    """Refuses an option that takes one value and is given two, of which Click would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if isinstance(option, TyperOption) and not (option.multiple or option.is_flag) and given.count(option) > 1:
                raise WeaktagError(f"{'/'.join(option.opts)} is given more than once, and takes one value. Keep one.")
        if more := values.get("more_inputs"):
            self._check_no_stray_file(args, {values["input"], *more})
        return super().parse_args(ctx, args)

    def _check_no_stray_file(self, args: list[str], inputs: set[str]) -> None:
        """In `--test a.conll b.conll`, which a shell makes of `--test *.conll`, b.conll would be trained on."""
        of_files = {flag for option in self.params if option.metavar in ("FILE", "PATH") for flag in option.opts}
        for flag, value, after in zip(args, args[1:], args[2:], strict=False):
            if flag in of_files and after in inputs:
                raise WeaktagError(
                    f"{flag} takes one file, and {value} is followed by {after}. If that is text to train on, put it "
                    f"before the options. Otherwise give {flag} a folder with both."
                )

    def invoke(self, ctx: Any) -> Any:
        """A wrong value is reported under the flag that the user typed."""
        try:
            return super().invoke(ctx)
        except OptionError as error:
            flags = {option.name: max(option.opts, key=len) for option in self.params}
            raise WeaktagError(error.message(flags.get(error.name, error.name))) from None


def with_options(model: type[Options]) -> Callable[[Function], Function]:
    """Give a function's `**options` a flag for each field of the model, which is left to check the values."""

    def decorate(function: Function) -> Function:
        own = [it for it in inspect.signature(function).parameters.values() if it.kind != it.VAR_KEYWORD]
        made = [_parameter(model, name) for name in model.names()]
        function.__signature__ = inspect.Signature([*made, *own])  # type: ignore[attr-defined]
        return function

    return decorate


def _parameter(model: type[Options], name: str) -> inspect.Parameter:
    field = model.model_fields[name]
    shown: Any = {"help": field.description, "metavar": metavar(field) or None}
    kind: Any = bool if field.annotation is bool else list[str] if isinstance(field.default, tuple | dict) else str
    if name in model.ARGUMENTS:
        declared = typer.Argument(**shown)
    else:
        heading = next(base.__doc__ for base in reversed(model.__mro__) if name in inspect.get_annotations(base))
        declared = typer.Option(*flags(name, field), **shown, rich_help_panel=heading)
    default = inspect.Parameter.empty if field.is_required() else None if kind == list[str] else field.default
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, declared]
    )


def metavar(field: FieldInfo) -> str:
    return cast(Any, field.json_schema_extra)["metavar"] or "|".join(_choices(field.annotation))


def _choices(annotation: Any) -> tuple[str, ...]:
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    return tuple(choice for member in get_args(annotation) for choice in _choices(member))
