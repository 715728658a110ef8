"""Makes every command group accept what kubectl accepts."""

import os
import re
import signal
import sys
from typing import Any

import typer

_GLOBAL = ("-n", "--namespace", "--context", "--kubeconfig", "--server", "--token")


class Group(typer.core.TyperGroup):
    """Contexts are `Any`, as their class depends on typer's version."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """The flags that are global in kubectl may come before the command. `-n=x` is `-n x`."""
        if ctx.parent is None and args[:1] == ["help"]:
            args = [*args[1:], "--help"]
        args = [re.sub(r"^(-[a-z])=(?=.)", r"\1", arg) for arg in args]
        end = 0
        while end < len(args) and args[end].startswith(_GLOBAL):
            end += 2 if args[end] in _GLOBAL else 1
        args = [*args[end : end + 1], *args[:end], *args[end + 1 :]]
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """`--force=true` is `--force`. `=false` is refused, since a drain may assume the flag."""
        name, command, rest = super().resolve_command(ctx, args)
        params = command.params if command else []
        plain = {f"{o}=true": o for p in params if getattr(p, "is_flag", False) for o in p.opts}
        return name, command, [plain.get(arg, arg) for arg in rest]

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
