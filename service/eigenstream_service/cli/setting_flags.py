"""The service's settings as command-line flags, and its database's troubles as plain errors."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import click
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from sqlalchemy.exc import ArgumentError, DBAPIError

from eigenstream_service.runtime.logs import redacted
from eigenstream_service.settings import ServerSettings, Settings
from eigenstream_service.store import open_database
from eigenstream_service.store.database import Database, UnusableDatabase

_METAVARS = {
    "allow_source": "ROOT",
    "allow_target": "ROOT",
    "max_body": "SIZE",
    "max_in_flight": "SIZE",
    "key_lifetime": "DURATION",
    "scheduler": "ADDRESS",
}


Kind = TypeVar("Kind", bound=Settings)


class _Roots(click.types.StringParamType):
    envvar_list_splitter = ","


def flags_for_settings(names: Iterable[str]) -> list[click.Parameter]:
    fields = ServerSettings.model_fields
    return [_flag(name, fields[name]) for name in names if not fields[name].exclude]


def given_settings(kind: type[Kind], flags: dict[str, Any]) -> Kind:
    try:
        return kind(**flags)
    except ValidationError as error:
        first = error.errors()[0]
        flag = "".join(f"--{str(name).replace('_', '-')}: " for name in first["loc"][:1])
        raise click.UsageError(
            flag + redacted(first["msg"].removeprefix("Value error, "))
        ) from None


@contextmanager
def database_of(settings: Settings) -> Iterator[Database]:
    try:
        try:
            database = open_database(settings.database_url, settings.data_dir)
        except (ArgumentError, ValueError):  # their messages repeat the URL
            raise UnusableDatabase("--database-url is not a valid URL") from None
        with closing(database):
            yield database
    except UnusableDatabase as error:
        raise click.ClickException(str(error)) from None
    except DBAPIError as error:
        cause = redacted(str(error.orig).partition("\n")[0])  # further lines may quote a row
        raise click.ClickException(f"the database cannot be used: {cause}") from None


def _flag(name: str, field: FieldInfo) -> click.Option:
    several, has_default = field.default == (), field.default not in ((), None)
    return click.Option(
        ["--" + name.replace("_", "-")],
        type=_Roots() if several else str,
        multiple=several,
        default=str(field.default) if has_default else None,
        metavar=_METAVARS.get(name, name.rpartition("_")[2].upper()),
        envvar=f"EIGENSTREAM_{name.upper()}",
        show_default=has_default,
        show_envvar=True,
        help=field.description,
    )
