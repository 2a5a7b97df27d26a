"""`eigenstream inspect`."""

import json
from typing import Any

import click

from eigenstream import inspect
from eigenstream.options import SourceOptions
from eigenstream_service.cli.flags import flags_for, given_options


@click.command("inspect", params=flags_for(SourceOptions))
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
def inspect_command(sources: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Show how a source would be read: its layout, columns, labels, gaps and first rows."""
    found = inspect(sources, **vars(given_options(SourceOptions, flags)))
    click.echo(json.dumps(vars(found)) if as_json else repr(found))
