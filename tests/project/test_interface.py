"""An editor's tooltip is enough to call any public function, and it tells the truth."""

import inspect
import re
import typing

import numpy as np
import pytest

import eigenstream as es
import eigenstream_service
from eigenstream import options as groups
from eigenstream.model.operations import OPERATIONS
from eigenstream.options.parsing import compose, option_fields
from eigenstream_service import Client, Settings
from eigenstream_service.http.routes import ROUTES
from tests.answers import F4

#: Each function's options, and how its keywords differ from them. An array has no labels.
LIBRARY = {
    es.accumulate: (groups.SourceOptions, {"memory", "progress"}),
    es.decompose: (groups.FitOptions, set()),
    es.fit: (groups.SourceFitOptions, {"memory", "progress"}),
    es.Model.plot: (compose(groups.BulkOptions, groups.FigureOptions), set()),
    es.inspect: (groups.SourceOptions, set()),
    **{getattr(es.Model, name): (op.bulk_options, {"labels"}) for name, op in OPERATIONS.items()},
    es.Model.project: (OPERATIONS["project"].bulk_options, {"labels", "vector_column"}),
}
#: The client chooses the formats that travel, and none of them is CSV.
_WIRE = set(option_fields(groups.LayoutOptions))
#: Each method's route, and how its keywords differ from that route's options.
CLIENT = {
    "add": ("POST", "chunks", _WIRE),
    "add_moments": ("POST", "moments", set()),
    "moments": ("GET", "moments", set()),
    "fit": ("POST", "models", set()),
    "drift": ("GET", "drift", set()),
    "parts": ("GET", "parts", set()),
    "configure": ("PUT", "{stream}", set()),
    "start_import": ("POST", "imports", {"source"}),
    "start_projection": ("POST", "projections", {"source", "target"}),
    **{name: ("POST", name, _WIRE | {"format", "labels"}) for name in OPERATIONS},
    "project": ("POST", "project", _WIRE | {"format", "labels", "vector_column"}),
    "inspect": ("POST", "inspect", set()),
}


def public(owner):
    return {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}


FUNCTIONS = [
    member
    for owner in (es, eigenstream_service, es.Model, es.Moments, Client)
    for member in public(owner).values()
    if inspect.isfunction(member)
]


def keywords(function):
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY}


def choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return set(typing.get_args(annotation))
    return {choice for inner in typing.get_args(annotation) for choice in choices(inner)}


def name_of(function):
    return function.__qualname__


@pytest.mark.parametrize("function", LIBRARY, ids=name_of)
def test_the_librarys_keywords_are_the_declared_options(function):
    group, differences = LIBRARY[function]
    declared, found = option_fields(group), keywords(function)
    assert declared.keys() ^ found.keys() == differences
    for name in declared.keys() & found.keys():
        assert found[name].default == declared[name].default, name
        assert choices(found[name].annotation) == choices(declared[name].annotation), name


@pytest.mark.parametrize("name", CLIENT)
def test_the_clients_keywords_are_its_routes_options(name):
    method, ending, differences = CLIENT[name]
    (route,) = (r for r in ROUTES if (r.method, r.path.rpartition("/")[2]) == (method, ending))
    declared = option_fields(route.body if isinstance(route.body, type) else route.query)
    found = keywords(getattr(Client, name))
    assert declared.keys() ^ found.keys() == differences | ({"key"} if route.keyed else set())
    for option in declared.keys() & found.keys():
        assert found[option].default is None, option
        assert choices(found[option].annotation) == choices(declared[option].annotation), option


@pytest.mark.parametrize("function", FUNCTIONS, ids=name_of)
def test_a_function_has_real_types_and_describes_its_options(function):
    signature = inspect.signature(function)
    assert signature.return_annotation not in (signature.empty, typing.Any, "Any")
    for name, parameter in signature.parameters.items():
        assert parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        assert name == "self" or parameter.annotation not in (parameter.empty, typing.Any, "Any")
    assert inspect.getdoc(function)
    if function in LIBRARY:
        described, _, example = inspect.getdoc(function).partition("Examples\n---")
        assert keywords(function).keys() <= set(re.findall(r"\w+", described))
        assert ">>>" in example


@pytest.mark.parametrize("make", [es.fit, es.accumulate])
def test_tab_completion_offers_only_what_is_documented(make):
    value = make(F4)
    attributes = inspect.getdoc(type(value)).partition("Attributes\n---")[2]
    for name in public(value):
        member = inspect.getattr_static(type(value), name, None)
        has_own = (inspect.isfunction(member) or isinstance(member, property)) and member.__doc__
        assert has_own or re.search(rf"^[\w, ]*\b{name}\b[\w, ]*( :|$)", attributes, re.M), name


def test_the_packages_offer_only_their_public_names():
    for package in (es, eigenstream_service):
        assert dir(package) == sorted(package.__all__)
        assert package.__version__ == es.__version__
    assert isinstance(es.fit(F4).diagnose(F4), es.Diagnosis)


def test_type_checkers_are_told_of_every_setting():
    declared = re.findall(r"^ +(\w+): .* = \.\.\.,$", inspect.getsource(Settings), re.M)
    assert declared == list(Settings.model_fields)


@pytest.mark.parametrize("dtype", ["float32", np.float32, np.dtype("float32")])
def test_a_dtype_may_be_numpys(dtype):
    assert es.fit(F4).project(F4, dtype=dtype).dtype == np.float32


def test_a_misspelt_keyword_is_refused_with_the_right_one():
    model = es.fit(F4)
    with pytest.raises(es.Invalid, match='did you mean "n_components"') as refusal:
        model.project(np.ones(2), n_component=1)
    assert refusal.value.code == "unknown_option"
