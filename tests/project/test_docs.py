"""Nothing that users can name is missing from the manual."""

import re

from eigenstream.options import BulkProjectOptions, FitOptions, SourceOptions, option_fields
from eigenstream_service.routes import OPERATIONS
from eigenstream_service.routes.operations import STREAM
from eigenstream_service.settings import Settings
from tests.answers import ROOT


def missing(names, page):
    text = (ROOT / "docs" / page).read_text()
    return sorted(name for name in set(names) if name not in text)


def test_every_route():
    routes = (f"`{op.method} {op.path.replace(STREAM, '…')}`" for op in OPERATIONS)
    assert missing(routes, "http.md") == []


def test_every_option():
    kinds = (SourceOptions, FitOptions, BulkProjectOptions)
    shared = {f"`{name}`" for kind in kinds for name in option_fields(kind)}
    assert missing(shared, "options.md") == []
    kinds = [kind for op in OPERATIONS for kind in (op.query, op.body) if isinstance(kind, type)]
    assert (
        missing({f"`{n}`" for kind in kinds for n in option_fields(kind)} - shared, "http.md") == []
    )


def test_every_setting():
    names = (name for name, field in Settings.model_fields.items() if not field.exclude)
    assert missing((f"`--{name.replace('_', '-')}`" for name in names), "serving.md") == []


def test_every_link_leads_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
