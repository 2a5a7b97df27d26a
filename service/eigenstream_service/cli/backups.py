"""A backup is one SQLite file, whichever database it came from or goes into."""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from sqlalchemy.exc import DatabaseError

from eigenstream.storage.atomic_files import whole_or_absent
from eigenstream_service.store.copies import copy_database
from eigenstream_service.store.database import Database, UnusableDatabase
from eigenstream_service.store.sqlite import FILE_NAME, SQLite


def back_up(database: Database, path: Path) -> None:
    with whole_or_absent(path, replace=False) as draft:
        database.save_copy(draft)
        draft.chmod(0o600)


def restore(path: Path, database: Database) -> None:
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
