"""`podwake demo`."""

from typing import Annotated

import typer


def demo(
    exit_when_done: Annotated[
        bool, typer.Option("--exit", help="Stop after the last scene instead of staying up.")
    ] = False,
) -> None:
    """Watch podwake run a throwaway cluster. Your own cluster is never touched."""
    from podwake.sandbox.demo import session

    session.run(stay=not exit_when_done)
