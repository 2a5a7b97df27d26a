"""`eigenstream restore`."""

from pathlib import Path
from typing import Any

import click

from eigenstream_service.cli.backups import restore
from eigenstream_service.cli.setting_flags import database_of, flags_for_settings, given_settings


@click.command("restore", params=flags_for_settings(["data_dir", "database_url"]))
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def command(file: Path, **flags: Any) -> None:
    """Fill a new SQLite or PostgreSQL database from a backup of either."""
    with database_of(given_settings(flags)) as database:
        restore(file, database)
    click.echo(f"Restored {file}.")
