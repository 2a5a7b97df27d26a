"""Groups of options: composing them, and parsing flat input into them."""

import csv
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, wraps
from typing import Any, NamedTuple, TypeVar, cast, dataclass_transform, get_type_hints

import msgspec

from eigenstream.errors import Invalid, listing, quote
from eigenstream.options.plain_values import plain_value

DURATION = r"^[1-9][0-9]{0,8}[smhd]$"

#: Errors advise these as in variable=u,v, so that works in Python and JSON too.
_SPLIT_AS_ADVISED = ("variable", "feature_dims")

Parsed = TypeVar("Parsed", bound="Options")
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Options:
    """A group of options. A class that inherits several groups has all of theirs.

    An instance holds only the options that were given, so `vars` tells those from the defaults,
    which are the class's attributes. Files leave defaults out, so a default must never change.
    """

    def __init__(self, **given: Any) -> None:
        vars(self).update(given)
        self._check()

    def _check(self) -> None:
        """Refuse options that do not go together."""

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("options cannot be changed")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Options) and all_values(self) == all_values(other)

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in all_values(self).items())
        return f"{type(self).__name__}({shown})"


class Option(NamedTuple):
    name: str
    annotation: Any
    #: `...` if it is required.
    default: Any
    #: The type of its value, without its description or its None.
    kind: msgspec.inspect.Type

    @property
    def is_list(self) -> bool:
        return isinstance(self.kind, msgspec.inspect.VarTupleType)


def _by_group(function: Function) -> Function:
    return cast(Function, cache(function))  # mypy takes these classes for unhashable


@_by_group
def option_fields(group: type[Options]) -> dict[str, Option]:
    hints = get_type_hints(group, include_extras=True).items()
    return {n: Option(n, hint, getattr(group, n, ...), _value_type(hint)) for n, hint in hints}


@_by_group
def compose(*groups: type[Options]) -> Any:
    """One group with the options of all of these."""
    return type("And".join(group.__name__ for group in groups), groups, {})


def only(group: type[Parsed], options: Options, **changes: Any) -> Parsed:
    """Those of `options` that belong to `group`."""
    fields = option_fields(group)
    return group(**{name: v for name, v in vars(options).items() if name in fields} | changes)


def all_values(options: Options) -> dict[str, Any]:
    return {name: getattr(options, name) for name in option_fields(type(options))}


def non_default_values(options: Options) -> dict[str, Any]:
    fields = option_fields(type(options))
    return {n: value for n, value in vars(options).items() if value != fields[n].default}


def parse_options(group: type[Parsed], given: Mapping[str, Any], *, text: bool = False) -> Parsed:
    """Check options by name and type. With `text`, values are strings from a query or a shell."""
    fields = option_fields(group)
    check_known(given, fields)
    values = {name: _convert(fields[name], value, text) for name, value in given.items()}
    for name, field in fields.items():
        if field.default is ... and name not in values:
            raise Invalid("invalid_option", f"{name} is required")
    return group(**values)


def parse_arguments(group: type[Parsed], arguments: Mapping[str, Any], **fixed: Any) -> Parsed:
    """The options among a function's `locals()`."""
    for name, _, default, _ in (fields := option_fields(group)).values():
        value = arguments.get(name, default)
        if value is not default and not (type(value) is float and value == default):
            fixed[name] = _convert(fields[name], value, False)
    return group(**fixed)


def check_known(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            import difflib

            advice = f"the options here are {listing(list(known), 30)}" if known else "none apply"
            if close := difflib.get_close_matches(name[:100], known, 1):
                advice = f"did you mean {quote(close[0])}? Otherwise, {advice}"
            raise Invalid("unknown_option", f"unknown option {quote(name)}; {advice}")


def takes_options(function: Function) -> Function:
    """Refuses an unknown keyword as every other interface does, in place of a TypeError."""
    parameters = frozenset(inspect.signature(function).parameters)

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        if not parameters.issuperset(keywords):
            check_known(keywords.keys() - parameters, function.__kwdefaults__ or ())
        return function(*arguments, **keywords)

    return cast(Function, checked)


def _value_type(annotation: Any) -> msgspec.inspect.Type:
    kind = msgspec.inspect.type_info(annotation)
    while isinstance(kind, msgspec.inspect.Metadata | msgspec.inspect.UnionType):
        kind = kind.type if isinstance(kind, msgspec.inspect.Metadata) else kind.types[0]
    return kind


def _convert(field: Option, value: Any, text: bool) -> Any:
    value = plain_value(field.name, value)
    is_word = (field.name, value) == ("column_weights", "coslat")
    try:
        if isinstance(value, str | int | float) and field.is_list and not is_word:
            # CSV quoting lets a name hold a comma.
            is_split = text or (isinstance(value, str) and field.name in _SPLIT_AS_ADVISED)
            value = next(csv.reader([str(value)], skipinitialspace=True)) if is_split else [value]
        if field.name == "variable" and isinstance(value, list | tuple) and len(value) < 2:
            value = next(iter(value), None)
        return msgspec.convert(value, field.annotation, strict=not text)
    except (msgspec.ValidationError, csv.Error) as error:
        advice = str(error)
        if isinstance(field.kind, msgspec.inspect.LiteralType):
            advice = f"use one of {listing(field.kind.values)}"
        elif field.name == "n_components":
            advice = "give a whole number from 1, or use variance for a share"
        elif getattr(field.kind, "pattern", None) == DURATION:
            advice = "give a duration such as 90s, 15m, 24h or 7d"
        raise Invalid("invalid_option", f"{field.name}={quote(value)}: {advice}") from None
