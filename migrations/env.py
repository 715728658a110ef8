"""Alembic's entry point. `podwake migrate` supplies the connection and its transaction."""

from alembic import context

from podwake.store.tables import metadata

context.configure(context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
