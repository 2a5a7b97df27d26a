"""Prints docs/python-reference.md from the docstrings. `make docs` runs it."""

import ast
import inspect
import re
import textwrap

from pydantic import BaseModel

import eigenstream
import eigenstream_service

HEAD = """# Python reference

This page is made from the docstrings by `make docs`. Examples assume `import eigenstream as es`.
[Python](python.md) and [Python client](client.md) introduce the two packages, and
[Options](options.md) describes each option in full."""


def signature(function, name):
    """Without the parameters' types, which the docstring gives in words."""
    definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    arguments = definition.args
    arguments.args = [argument for argument in arguments.args if argument.arg != "self"]
    for argument in (*arguments.args, *arguments.kwonlyargs):
        argument.annotation = None
    returns = "" if function.__name__ == "__init__" else ast.unparse(definition.returns).strip("'")
    text = f"{name}({ast.unparse(arguments)})" + (returns and f" -> {returns}")
    return "```text\n" + textwrap.fill(text, 96, subsequent_indent="    ") + "\n```"


def entries(section):
    """numpydoc's `names : type`, each over an indented description, as a list."""
    for head, body in re.findall(r"^((?:\S.*\n)+)((?: .*\n)*)", section + "\n", re.M):
        *earlier, last = head.splitlines()
        names, _, kind = last.partition(" : ")
        names = ", ".join([*earlier, names])
        if re.fullmatch(r"\w+(, \w+)*", names):
            names = re.sub(r"\w+", r"`\g<0>`", names)
        yield f"- {names}{kind and f' (*{kind}*)'}{body and ': '}{' '.join(body.split())}"


def description(member):
    summary, *sections = re.split(r"\n\n(\w+)\n-{3,}\n", inspect.getdoc(member))
    yield summary
    for title, section in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            yield "```pycon\n" + re.sub(r" +# doctest: .*", "", section) + "\n```"
        else:
            yield f"{title}:\n\n" + "\n".join(entries(section))


def members(kind):
    """Those that the project defines, in the order of their source."""
    for owner in reversed(kind.__mro__):
        if owner.__module__.startswith("eigenstream"):
            for name, member in vars(owner).items():
                if name[0] != "_" and (inspect.isfunction(member) or isinstance(member, property)):
                    yield name, member


def fields(kind):
    for name, field in kind.model_fields.items():
        yield f"- `{name}`" + (f": {field.description}" if field.description else "")


def class_blocks(kind):
    if "Parameters\n" in kind.__doc__:
        yield signature(kind.__init__, kind.__name__)
    yield from description(kind)
    if issubclass(kind, BaseModel):
        yield "Fields:\n\n" + "\n".join(fields(kind))
    properties = [(name, member) for name, member in members(kind) if isinstance(member, property)]
    if properties:
        yield "Properties:\n\n" + "\n".join(f"- `{n}`: {m.__doc__}" for n, m in properties)
    for name, member in members(kind):
        if inspect.isfunction(member):
            yield f"#### {kind.__name__}.{name}"
            yield signature(member, name)
            yield from description(member)


def blocks():
    yield HEAD
    for package in (eigenstream, eigenstream_service):
        yield f"## {package.__name__}"
        public = {name: getattr(package, name) for name in package.__all__}
        for name, function in public.items():
            if inspect.isfunction(function):
                yield f"### {name}"
                yield signature(function, name)
                yield from description(function)
        classes = [kind for kind in public.values() if inspect.isclass(kind)]
        # The classes with most to call come first, and the errors last.
        for kind in sorted(classes, key=lambda k: (issubclass(k, Exception), -len([*members(k)]))):
            yield f"### {kind.__name__}"
            yield from class_blocks(kind)
    yield "## eigenstream_service.schemas"
    yield "The client's replies. They have the members of the [HTTP API's](http.md) JSON."
    returned = inspect.getsource(eigenstream_service.Client)
    for name in sorted(set(re.findall(r"-> (?:list\[)?schemas\.(\w+)", returned))):
        yield f"### schemas.{name}"
        yield "\n".join(fields(getattr(eigenstream_service.schemas, name)))


if __name__ == "__main__":
    print("\n\n".join(blocks()))
