"""Makes every command group accept what kubectl accepts."""

import os
import signal
import sys
from typing import Any

import typer


class Group(typer.core.TyperGroup):
    """Contexts are `Any`, as their class depends on typer's version."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A namespace may come before the command."""
        if args and args[0].startswith(("-n", "--namespace")):
            end = 2 if args[0] in ("-n", "--namespace") else 1
            args = [*args[end : end + 1], *args[:end], *args[end + 1 :]]
        return super().parse_args(ctx, args)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return super().get_command(ctx, cmd_name.lower())

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # typer would exit 1, which here means that the answer is no.
            for stream in sys.stdout, sys.stderr:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            raise typer.Exit(128 + signal.SIGPIPE) from None
