"""Where a command gets its answers: a podwake server, or Postgres."""

import gc
import time
from functools import cached_property, partial
from typing import TYPE_CHECKING, cast

from podwake.cli import parallel, remote, show
from podwake.cli.contexts import KubeContext
from podwake.errors import PodwakeError
from podwake.explain import queries, wire
from podwake.explain.request import A, Request
from podwake.model.health import Health
from podwake.settings import Settings, variable

if TYPE_CHECKING:
    from podwake.store.database import Database


class Source:
    """The server that is set, or else the database that is set, or else the context's server."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._context = settings, KubeContext.of(settings)
        self._tie = self._context.tie() if self._context else None
        url = remote.normalized(settings.server) if settings.server else ""
        if not url and not settings.database_url and self._tie:
            url = self._tie.server
        self.server = self._server_at(url) if url else None

    def ask(self, request: Request[A]) -> A:
        """Each call reads a new snapshot of history."""
        stale_after = self._settings.stale_after
        if self.server:
            own = stale_after if stale_after != Settings().stale_after else 0.0
            query, options = queries.query_of(request), wire.Options(self._cluster, own)
            return cast(A, self.server.get(query.name, query.answer_type, request, options))
        database, cluster = self._database, self._cluster
        from podwake.store.past import snapshot

        with snapshot(database) as past:
            context = queries.new_context(past, time.time(), stale_after)
            context.cluster.must_be(cluster)
            spread = partial(parallel.run_tasks, database, past)
            return queries.ask(context._replace(spread=spread), request)

    def health(self) -> Health:
        settings = self._settings
        if self.server:
            asked = wire.StatusOptions(self._cluster, sorted(settings.enforce))
            return cast(Health, self.server.get("status", Health, asked))
        import asyncio

        from podwake.log.topics import Topics
        from podwake.runtime import health
        from podwake.store.database import Database

        report = asyncio.run(health.check(settings, Database(settings), Topics(settings)))
        report.cluster.must_be(self._cluster)
        return report

    def _server_at(self, url: str) -> remote.Server:
        token, name = self._settings.token, variable("token")
        if token:
            return remote.Server(url, lambda: token, f"check {name}")
        if self._context and self._tie and self._tie.server == url and remote.is_private(url):
            fix = f"check that kubectl works with a token in this context, or set {name}"
            return remote.Server(url, self._context.token, fix)
        return remote.Server(url, str, f"set {name}, or run `podwake connect {url}`")

    @cached_property
    def _cluster(self) -> str:
        """The UID of the cluster that kubectl would act on. Empty if that cannot be known."""
        if self._context is None:
            return ""
        try:
            return self._context.uid()
        except PodwakeError as error:
            if self._tie:
                return self._tie.cluster
            # History must stay readable while the API server is down, when kubectl fails too.
            if self._settings.context:
                name = self._context.name
                show.line(f"Cannot tell whether this is the history of {name}: {error}.", err=True)
            return ""

    @cached_property
    def _database(self) -> "Database":
        if not self._settings.database_url and self._settings.context and self._context:
            raise PodwakeError(
                f"no podwake is tied to the context {self._context.name}: run `podwake connect "
                f"URL` with that --context, or set {variable('database_url')}"
            )
        if not self._settings.database_url:
            raise PodwakeError(
                f"{variable('database_url')} is not set: run the `export` line that `podwake up` "
                "printed, or `podwake connect URL` to ask a console"
            )
        # Importing the database's libraries is most of a command's time, and leaves no garbage.
        gc.disable()
        from podwake.store.database import Database

        database = Database(self._settings)
        database.check()
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()
        return database
