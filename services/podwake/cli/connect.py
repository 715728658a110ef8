"""`podwake connect` and `disconnect`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from podwake.cli import show
from podwake.cli.options import with_settings
from podwake.errors import PodwakeError
from podwake.settings import Settings, variable

if TYPE_CHECKING:
    from podwake.cli.contexts import KubeContext


@with_settings("kubeconfig", "context", "token")
def connect(
    settings: Settings, url: Annotated[str, typer.Argument(help="The console's URL.")]
) -> None:
    """Tie a podwake server to a kubeconfig context. It is then sent that context's token."""
    from podwake.cli import remote
    from podwake.cli.contexts import Tie
    from podwake.model.cluster import Cluster

    url, context = remote.normalized(url), _context(settings)
    if not remote.is_private(url):
        raise PodwakeError(f"others could read a token on its way to {url}: give an https URL")
    token = settings.token or context.token()
    fix = f"check that kubectl works with a token in {context.name}, or set {variable('token')}"
    cluster: Cluster = remote.Server(url, lambda: token, fix).get("cluster", Cluster)
    if not cluster.uid:
        raise PodwakeError(f"{url} has no history yet: start `podwake run ingest history` there")
    uid = ""
    with suppress(PodwakeError):  # A user of one namespace may not read it.
        uid = context.uid()
    cluster.must_be(uid)
    context.set_tie(Tie(url, cluster.uid))
    show.line(f"The context {context.name} now asks {url}, the podwake of {cluster.name}.")
    if not uid:
        show.line("Check that name: the API server did not tell which cluster it is.", err=True)


@with_settings("kubeconfig", "context")
def disconnect(settings: Settings) -> None:
    """Undo `connect`."""
    context = _context(settings)
    if (tie := context.tie()) is None:
        raise PodwakeError(f"no podwake is tied to the context {context.name}")
    context.set_tie(None)
    show.line(f"The context {context.name} no longer asks {tie.server}.")


def _context(settings: Settings) -> "KubeContext":
    from podwake.cli.contexts import KubeContext
    from podwake.kube import credentials

    return KubeContext(
        settings, credentials.find(settings.kubeconfig or None, settings.context or None)
    )
