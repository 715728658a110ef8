"""The connection to Postgres, and its migrations. Every call blocks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib import resources

from sqlalchemy import Connection, Engine, exc, func, select, text
from sqlalchemy.dialects.postgresql import insert

from podwake.errors import Outage, PodwakeError
from podwake.model.cluster import Cluster
from podwake.settings import Settings, variable
from podwake.store import tables
from podwake.store.connection import describe, open_engine, parse_url

_MIGRATIONS = resources.files("podwake") / "migrations"
_MIGRATION_LOCK = 0x706F6477


@cache
def revisions() -> list[str]:
    """Oldest first. A migration's file name starts with its number, which is its revision."""
    names = (file.name for file in (_MIGRATIONS / "versions").iterdir())
    return sorted(name.partition("_")[0] for name in names if name[0].isdigit())


class Database:
    def __init__(self, settings: Settings, worker: bool = False) -> None:
        url = parse_url(settings.required("database_url"))
        self._where = describe(url)
        self.engine = open_engine(url, worker)
        self._autocommit = self.engine.execution_options(isolation_level="AUTOCOMMIT")

    def transaction(self) -> AbstractContextManager[Connection]:
        return self._connect(self.engine)

    def statement(self) -> AbstractContextManager[Connection]:
        """A connection on which each statement is its own transaction."""
        return self._connect(self._autocommit)

    @contextmanager
    def _connect(self, engine: Engine) -> Iterator[Connection]:
        try:
            with engine.begin() as connection:
                yield connection
        except exc.TimeoutError:
            raise Outage(f"every connection to Postgres at {self._where} is busy") from None
        except exc.PendingRollbackError:  # the error that broke the connection was caught
            raise Outage(f"the connection to Postgres at {self._where} was lost") from None
        except exc.DBAPIError as error:
            state = getattr(error.orig, "sqlstate", None) or ""
            reason = str(error.orig).partition("\n")[0].rpartition("failed: ")[2].strip()
            if state == "42P01":  # undefined_table
                raise Outage(
                    f"the database {self._where} lacks podwake's tables: run `podwake migrate`"
                ) from None
            if state == "42501":  # insufficient_privilege
                raise Outage(f"Postgres refused ({reason}): grant this user the right") from None
            if state == "53100":  # disk_full
                raise Outage(
                    f"the disk of Postgres at {self._where} is full: "
                    f"free some space, or lower {variable('history_retention')}"
                ) from None
            if isinstance(error, exc.OperationalError | exc.InterfaceError | exc.InternalError):
                raise Outage(
                    f"cannot use Postgres at {self._where} ({reason}): "
                    f"check that it runs, and {variable('database_url')}"
                ) from None
            raise

    def migrate(self) -> None:
        from alembic import command, config  # slow to import, and needed only here

        with self.transaction() as connection:
            connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            if connection.scalar(select(func.to_regclass("alembic_version"))):
                self._revision(connection)
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            command.upgrade(settings, "head")

    def check(self) -> None:
        """Raise unless the database has been migrated to this version's schema."""
        with self.transaction() as connection:
            if self._revision(connection) != revisions()[-1]:
                raise Outage(f"the database {self._where} is out of date: run `podwake migrate`")

    def bind(self, cluster: str, name: str = "") -> None:
        """Tie the database to a cluster on first use. Raise if it belongs to another cluster."""
        table = tables.installation
        with self.transaction() as connection:
            connection.execute(
                insert(table).values(one=True, cluster=cluster).on_conflict_do_nothing()
            )
            if connection.scalar(select(table.c.cluster)) != cluster:
                raise PodwakeError(
                    f"the database {self._where} belongs to another cluster: "
                    "switch the kubeconfig's context, or give this cluster a database of its own"
                )
            if name:
                renamed = table.update().where(table.c.name.is_distinct_from(name))
                connection.execute(renamed.values(name=name))

    def cluster(self) -> Cluster:
        columns = tables.installation.c
        with self.statement() as connection:
            row = connection.execute(select(columns.cluster, columns.name)).first()
        return Cluster.named(*row) if row else Cluster("")

    def _revision(self, connection: Connection) -> str | None:
        found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
        if found is not None and found not in revisions():
            raise PodwakeError(
                f"the database {self._where} was migrated by a newer podwake, or by another "
                "program: upgrade me, or give podwake a database of its own"
            )
        return found
