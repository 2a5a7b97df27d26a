"""The `eigenstream` command."""

import importlib
import os
import sys
from typing import Any, cast

import click

from eigenstream import __version__
from eigenstream.compute.allocator import keep_freed_memory
from eigenstream.errors import EigenstreamError
from eigenstream.model.operations import OPERATIONS

#: Each command's module.
_COMMANDS = {
    "serve": "serve",
    "inspect": "inspect",
    "fit": "fit",
    **dict.fromkeys(OPERATIONS, "applying"),
}
_COMMANDS |= {"push": "push", "report": "report", "backup": "backups", "restore": "backups"}


class _Commands(click.Group):
    """Each command is imported when it is used, so that `fit` never loads the server."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        if cmd_name in OPERATIONS:
            return cast(click.Command, module.command_for(OPERATIONS[cmd_name]))
        return cast(click.Command, getattr(module, f"{cmd_name}_command"))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise SystemExit(1) from None
        except (EigenstreamError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Exact principal component analysis, out of core and over HTTP."""
    keep_freed_memory()
