"""Gives commands their flags from the one definition of the settings."""

import functools
import inspect
import os
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any

import typer

from podwake import settings


class Format(StrEnum):
    text = "text"
    wide = "wide"  # Text already has every column.
    json = "json"
    yaml = "yaml"

    @property
    def is_data(self) -> bool:
        return self in (Format.json, Format.yaml)


Output = Annotated[Format, typer.Option("--output", "-o", help="The format.", case_sensitive=False)]


class ListFormat(StrEnum):
    """`Format`, and kubectl's `name`."""

    text = "text"
    wide = "wide"
    json = "json"
    yaml = "yaml"
    name_only = "name"


ListOutput = Annotated[
    ListFormat, typer.Option("--output", "-o", help="The format.", case_sensitive=False)
]
NoHeaders = Annotated[bool, typer.Option("--no-headers", help="Leave out the first row.")]


def with_settings(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace a command's `settings` parameter by flags: those named, or else all."""
    names = names or tuple(settings.DEFINED)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**given: Any) -> None:
            flags = {name: given.pop(name) for name in names}
            command(settings=settings.load(os.environ, flags), **given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        parameters = [*own, *map(_flag, names)]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
        return wrapper

    return decorate


def _flag(name: str) -> inspect.Parameter:
    about = settings.DEFINED[name]
    default = f", default: {about['default']}" if about["default"] else ""
    option = typer.Option(help=f"{about['help']} [{settings.variable(name)}{default}]")
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=None, annotation=Annotated[str | None, option])
