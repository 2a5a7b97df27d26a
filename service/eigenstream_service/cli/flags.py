"""The engine's options as command-line flags."""

import os
from collections.abc import Mapping
from typing import Any

import click
import msgspec
from msgspec import inspect

from eigenstream import Model, load
from eigenstream.errors import Invalid, quote
from eigenstream.options import Options, is_list, option_fields, parse_options, value_type

_METAVARS = {inspect.IntType: "N", inspect.FloatType: "SHARE", inspect.VarTupleType: "A,B,…"}


scheduler_flag = click.option(
    "--scheduler", metavar="ADDRESS", help="Read the source on this dask.distributed cluster."
)


def for_cluster(source: str, scheduler: str | None) -> str:
    """Workers have working folders of their own."""
    return os.path.abspath(source) if scheduler and "://" not in source else source


def load_model(path: str) -> Model:
    if not isinstance(model := load(path), Model):
        raise Invalid("not_a_model", f"{quote(path)} holds Moments; decompose them first")
    return model


def flags_for(*kinds: type[Options]) -> list[click.Parameter]:
    fields = {name: field for kind in kinds for name, field in option_fields(kind).items()}
    return [_flag(name, field.type) for name, field in fields.items()]


def given_options(kind: type[Options], flags: Mapping[str, Any]) -> dict[str, Any]:
    """The checked values of those options of `kind` that the command line names."""
    given = {
        name: ",".join(flags[name]) if is_list(field.type) else flags[name]
        for name, field in option_fields(kind).items()
        if flags[name] not in (None, ())
    }
    options = parse_options(kind, given, text=True)
    return {name: getattr(options, name) for name in given}


def _flag(name: str, annotation: Any) -> click.Option:
    flag, kind = "--" + name.replace("_", "-"), value_type(annotation)
    description = msgspec.json.schema(annotation)["description"]
    if isinstance(kind, inspect.BoolType):
        return click.Option([f"{flag}/--no-{flag[2:]}"], default=None, help=description)
    metavar = _METAVARS.get(type(kind), "NAME")
    if isinstance(kind, inspect.LiteralType):
        metavar = "|".join(map(str, kind.values))
    return click.Option([flag], metavar=metavar, multiple=is_list(annotation), help=description)
