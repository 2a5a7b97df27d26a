"""`eigenstream backup` and `restore`. A backup is one SQLite file, whatever the database."""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import click
from sqlalchemy.exc import DatabaseError

from eigenstream.storage.atomic_files import whole_or_absent
from eigenstream_service.cli.setting_flags import database_of, flags_for_settings, given_settings
from eigenstream_service.settings import Settings
from eigenstream_service.store.copies import copy_database
from eigenstream_service.store.database import Database, UnusableDatabase
from eigenstream_service.store.sqlite import FILE_NAME, SQLite


@click.command("backup", params=flags_for_settings(["data_dir", "database_url"]))
@click.argument("file", type=Path)
def backup_command(file: Path, **flags: Any) -> None:
    """Write everything that a service holds to a new file. The service may be running."""
    settings = given_settings(Settings, flags)
    if settings.database_url is None and not (settings.data_dir / FILE_NAME).is_file():
        raise click.ClickException(f"there is no database in {settings.data_dir}; give --data-dir")
    with database_of(settings) as database, whole_or_absent(file) as draft:
        database.save_copy(draft)
        draft.chmod(0o600)
    click.echo(f"Wrote {file} ({file.stat().st_size:,} bytes).")


@click.command("restore", params=flags_for_settings(["data_dir", "database_url"]))
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore_command(file: Path, **flags: Any) -> None:
    """Fill a new SQLite or PostgreSQL database from a backup of either."""
    with database_of(given_settings(Settings, flags)) as database:
        _restore(file, database)
    click.echo(f"Restored {file}.")


def _restore(path: Path, database: Database) -> None:
    """An older backup is migrated as a copy, so the file itself never changes."""
    with tempfile.TemporaryDirectory() as folder, closing(SQLite(Path(folder))) as backup:
        shutil.copyfile(path, Path(folder, FILE_NAME))
        try:
            with backup.read() as connection:
                connection.exec_driver_sql("SELECT 1 FROM alembic_version, streams, pieces LIMIT 0")
                verdict = connection.exec_driver_sql("PRAGMA integrity_check").scalar()
        except DatabaseError as error:
            verdict = str(error.orig)
        if verdict != "ok":
            raise UnusableDatabase(f"{path} is damaged, or is not a backup: {verdict}")
        backup.migrate()
        database.migrate()
        copy_database(backup, database)
