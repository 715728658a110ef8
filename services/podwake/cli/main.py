"""The command line's entry point."""

import sys
from typing import Annotated

import typer

from podwake.cli import (
    audit,
    cluster,
    completion,
    connect,
    demo,
    drain,
    history,
    incidents,
    kubeconfig,
    migrate,
    run,
    stack,
    status,
    up,
    why,
)
from podwake.cli.group import Group
from podwake.errors import PodwakeError

app = typer.Typer(
    cls=Group,
    help="Event-sourced Kubernetes controllers that can say why a pod went.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command()(up.up)
app.command()(stack.stack)
app.command()(cluster.cluster)
app.command()(kubeconfig.kubeconfig)
app.command()(migrate.migrate)
app.command()(run.run)
app.command()(status.status)
app.add_typer(why.app, name="why")
app.add_typer(drain.plan, name="plan")
app.add_typer(drain.check, name="check")
app.add_typer(audit.app, name="audit")
app.command()(incidents.gone)
app.command()(incidents.report)
app.command()(history.get)
app.command()(history.timeline)
app.command()(history.findings)
app.command()(history.replay)
app.command()(connect.connect)
app.command()(connect.disconnect)
app.command()(completion.completion)


@app.command()
def version() -> None:
    """Show the version."""
    from importlib import metadata

    typer.echo(f"podwake {metadata.version('podwake')}")


def _version(asked: bool) -> None:
    if asked:
        version()
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="podwake")
    except PodwakeError as error:
        print(f"podwake: {error}", file=sys.stderr)
        sys.exit(2)
