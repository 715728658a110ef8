"""`python -m benchmarks [NAME]`. docs/performance.md says what each one does."""

import compileall
import gc

import typer

import podwake
from benchmarks import (
    api,
    audit,
    drain,
    explain,
    failover,
    history,
    race,
    streams,
    views,
    workflows,
)

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("race")(race.main)
app.command("failover")(failover.main)
app.command("streams")(streams.main)
app.command("views")(views.main)
app.command("history")(history.main)
app.command("scale-out")(streams.scale_out)
app.command("soak")(streams.soak)
app.command("workflows")(workflows.main)
app.command("audit")(audit.main)
app.command("explain")(explain.main)
app.command("drain")(drain.main)
app.command("api")(api.main)


@app.callback(invoke_without_command=True)
def prepare(context: typer.Context) -> None:
    """Measure podwake. With no name, race kube-controller-manager."""
    compileall.compile_dir(podwake.__path__[0], quiet=1)  # as pip does for a user
    gc.freeze()  # a long GC pause here would be measured as the controller's delay
    if context.invoked_subcommand is None:
        race.main()


app(prog_name="python -m benchmarks")
