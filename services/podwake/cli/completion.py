"""`podwake completion`, and the same for `kubectl podwake`."""

import sys
from enum import StrEnum
from typing import Annotated, Any

import typer
from typer.completion import completion_init, get_completion_script  # type: ignore[attr-defined]

_NO_FILES = ":4"
"""Ends a list of completions for kubectl, and tells it not to add file names."""


class Shell(StrEnum):
    bash = "bash"
    zsh = "zsh"
    fish = "fish"
    powershell = "powershell"


def completion(shell: Annotated[Shell, typer.Argument(case_sensitive=False)]) -> None:
    """Print a shell's completion script. In bash: source <(podwake completion bash)"""
    script = get_completion_script(
        prog_name="podwake", complete_var="_PODWAKE_COMPLETE", shell=shell.value
    )
    typer.echo(script)


def for_kubectl() -> None:
    """kubectl runs `kubectl_complete-podwake` with the words so far. The last is partial."""
    from podwake.cli.main import app

    *words, partial = sys.argv[1:] or [""]
    command: Any = typer.main.get_command(app)
    context = command.make_context("podwake", [], resilient_parsing=True)
    for word in words:
        if below := getattr(command, "commands", {}).get(word):
            command, context = below, below.make_context(word, [], context, resilient_parsing=True)
    print(*(item.value for item in command.shell_complete(context, partial)), _NO_FILES, sep="\n")


completion_init()
