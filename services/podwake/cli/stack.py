"""`podwake stack`."""

from pathlib import Path
from typing import Annotated

import typer


def stack(
    data_dir: Annotated[Path, typer.Option(help="Where the data, the logs and `env` are kept.")],
) -> None:
    """Run only local Kafka and Postgres, in the foreground."""
    from podwake.sandbox.foreground import supervise, until_interrupted
    from podwake.sandbox.stack import Stack

    with until_interrupted(), Stack(data_dir) as servers:
        typer.echo("Kafka and Postgres are ready; Ctrl-C stops them. To use them in another shell:")
        typer.echo(f"  {servers.export_command}")
        supervise(servers.servers)
