"""`eigenstream backup`."""

from pathlib import Path
from typing import Any

import click

from eigenstream_service.cli.backups import back_up
from eigenstream_service.cli.setting_flags import database_of, flags_for_settings, given_settings
from eigenstream_service.store.sqlite import FILE_NAME


@click.command("backup", params=flags_for_settings(["data_dir", "database_url"]))
@click.argument("file", type=Path)
def command(file: Path, **flags: Any) -> None:
    """Write everything that a service holds to a new file. The service may be running."""
    settings = given_settings(flags)
    if settings.database_url is None and not (settings.data_dir / FILE_NAME).is_file():
        raise click.ClickException(f"there is no database in {settings.data_dir}; give --data-dir")
    with database_of(settings) as database:
        back_up(database, file)
    click.echo(f"Wrote {file} ({file.stat().st_size:,} bytes).")
