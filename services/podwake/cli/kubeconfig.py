"""`podwake kubeconfig`."""

import asyncio
import re
import time
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from podwake.cli.options import with_settings
from podwake.errors import PodwakeError
from podwake.kinds.times import stamp
from podwake.settings import Settings, duration

# The containers' user is not the host's, so the file must be readable by all. On the host, the
# directory above the mounted one keeps others out.
_PRIVATE = Path(".podwake")
_FILE = _PRIVATE / "kube" / "config"
_ENV = Path(".env")

_SERVER = "The API server's URL, as a container reaches it. Otherwise worked out."
_NETWORK = "A Docker network on which the API server is. Otherwise worked out."


@with_settings("kubeconfig", "context", "own_namespace")
def kubeconfig(
    settings: Settings,
    lifetime: Annotated[str, typer.Option(help="How long the token lasts, or forever.")] = "90d",
    server: Annotated[str, typer.Option(help=_SERVER)] = "",
    network: Annotated[str, typer.Option(help=_NETWORK)] = "",
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Write a kubeconfig for docker compose. It creates a read-only service account for that."""
    from podwake.kube import credentials, observer, route
    from podwake.kube.kubeconfig import of

    seconds = _seconds(lifetime)
    if server and not re.fullmatch(r"https://\S+", server):
        raise PodwakeError(f"--server cannot be {server!r}: give https://host:port")
    if not re.fullmatch(r"[-\w.]*", network):
        raise PodwakeError(f"--network cannot be {network!r}: see `docker network ls`")
    if not Path("docker-compose.yml").exists():
        raise PodwakeError("there is no docker-compose.yml here: run this in podwake's checkout")
    settings = credentials.pin_context(settings)
    choice = credentials.find(settings.kubeconfig or None, settings.context or None)
    way = route.Route(server) if server else route.from_container(choice)

    print(f"In the cluster {choice.cluster_name}, this creates or updates:")
    wanted = observer.objects(settings.own_namespace, seconds)
    names = {one["kind"]: f"{one['kind'].lower()}/{one['metadata']['name']}" for one in wanted}
    for one in wanted:
        where = f" in {settings.own_namespace}" if "namespace" in one["metadata"] else ""
        print(f"  {names[one['kind']]}{where}")
    print("The account can read every pod, with its environment, but no Secret. It cannot write.")
    if not yes:
        typer.confirm("Go on?", abort=True)

    try:
        _FILE.parent.mkdir(parents=True, exist_ok=True)
        _PRIVATE.chmod(0o700)
        _FILE.parent.chmod(0o755)
        token, expires = asyncio.run(_create_account(settings, seconds))
        _write(of(route.cluster_entry(choice, way.server), {"token": token}))
        _join(network or way.network)
    except OSError as error:
        raise PodwakeError(
            f"cannot write {error.filename} ({error.strerror}): make it yours, or remove it"
        ) from None

    print(f"Wrote {_FILE}, for {way.server}. Next: docker compose up -d")
    if network or way.network:
        print(f"{_ENV} now has the containers join the Docker network {network or way.network}.")
    if route.HOST in way.server:
        print("Without Docker Desktop, that fails for a server that listens only on loopback.")
    if expires and seconds:
        print(f"The token expires at {stamp(expires)}. Run this again to renew it.")
        if expires - time.time() < 0.9 * seconds:
            print("The cluster grants no longer one, except with --lifetime forever.")
    ours = f"{names['ServiceAccount']} {names['ClusterRoleBinding']}"
    print(f"To revoke it: kubectl delete -n {settings.own_namespace} {ours}")


def _seconds(lifetime: str) -> float | None:
    if lifetime == "forever":
        return None
    try:
        if (seconds := duration(lifetime)) >= 600:
            return seconds
    except ValueError:
        pass
    raise PodwakeError(f"--lifetime cannot be {lifetime!r}: give 10m or more, or forever")


async def _create_account(settings: Settings, lifetime: float | None) -> tuple[str, float | None]:
    from podwake.kube import observer
    from podwake.kube.writable import WritableClient

    async with WritableClient(settings.kubeconfig or None, settings.context or None) as api:
        return await observer.create_account(api, settings.own_namespace, lifetime)


def _write(config: dict[str, Any]) -> None:
    """Running services read it again, so it appears whole."""
    draft = _FILE.with_suffix(".new")
    draft.write_text(yaml.safe_dump(config))
    draft.chmod(0o644)
    draft.replace(_FILE)


def _join(network: str) -> None:
    """Set or clear our two lines of the file from which compose takes its variables."""
    before = _ENV.read_text().splitlines() if _ENV.exists() else []
    after = [line for line in before if not line.startswith("CLUSTER_NETWORK")]
    if network:
        after += [f"CLUSTER_NETWORK={network}", "CLUSTER_NETWORK_EXISTS=true"]
    if after != before:
        _ENV.write_text("".join(f"{line}\n" for line in after))
