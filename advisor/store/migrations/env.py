"""Run by Alembic as a script, which is why the import is absolute."""

from alembic import context

from advisor.store.schema import version

if hasattr(context, "config"):  # not when it is merely imported
    context.configure(connection=context.config.attributes["connection"], version_table=version.name)
    context.run_migrations()
