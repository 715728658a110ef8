"""`podwake cluster`."""

from pathlib import Path
from typing import Annotated

import typer

from podwake.cli.options import with_settings
from podwake.settings import Settings

_DATA_DIR = "Where the data, the logs, `kubeconfig` and `bin/kubectl` are kept."


@with_settings("enforce")
def cluster(
    settings: Settings,
    data_dir: Annotated[Path, typer.Option(help=_DATA_DIR)],
    port: Annotated[int, typer.Option(help="The port; 0 for the last one.", min=0, max=65535)] = 0,
    host: Annotated[str, typer.Option(help="The server's name in `kubeconfig`.")] = "127.0.0.1",
    bind: Annotated[str, typer.Option(help="127.0.0.1, or 0.0.0.0 in a container.")] = "127.0.0.1",
) -> None:
    """Run only a sandbox cluster. It leaves out the built-in controllers that --enforce names."""
    from podwake.sandbox import standalone

    standalone.run(data_dir.absolute(), settings.enforce, port, host, bind)
