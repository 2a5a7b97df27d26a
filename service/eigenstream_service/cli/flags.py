"""The engine's options as command-line flags."""

from collections.abc import Mapping
from typing import Any

import click
import msgspec
from msgspec import inspect

from eigenstream.errors import Invalid, quote
from eigenstream.options.parsing import Option, Options, Parsed, option_fields, parse_options
from eigenstream.storage.archive import Record, read_record

_METAVARS = {inspect.IntType: "N", inspect.FloatType: "SHARE", inspect.VarTupleType: "A,B,…"}


scheduler_flag = click.option(
    "--scheduler", metavar="ADDRESS", help="Read the source on this dask.distributed cluster."
)


def read_model(path: str) -> Record:
    if (record := read_record(path)).kind != "model":
        raise Invalid("not_a_model", f"{quote(path)} holds Moments; decompose them first")
    return record


def flags_for(group: type[Options]) -> list[click.Parameter]:
    return list(map(_flag, option_fields(group).values()))


def given_options(group: type[Parsed], flags: Mapping[str, Any]) -> Parsed:
    given = {
        name: ",".join(flags[name]) if field.is_list else flags[name]
        for name, field in option_fields(group).items()
        if flags[name] not in (None, ())
    }
    return parse_options(group, given, text=True)


def _flag(field: Option) -> click.Option:
    flag, kind = "--" + field.name.replace("_", "-"), field.kind
    description = msgspec.json.schema(field.annotation)["description"]
    if isinstance(kind, inspect.BoolType):
        return click.Option([f"{flag}/--no-{flag[2:]}"], default=None, help=description)
    metavar = _METAVARS.get(type(kind), "NAME")
    if isinstance(kind, inspect.LiteralType):
        metavar = "|".join(map(str, kind.values))
    return click.Option([flag], metavar=metavar, multiple=field.is_list, help=description)
