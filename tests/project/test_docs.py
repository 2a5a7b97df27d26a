"""Nothing that users can name is missing from the manual."""

import re
import subprocess
import sys

from eigenstream.options import (
    BulkOptions,
    DiagnoseOptions,
    FitOptions,
    ProjectOptions,
    SourceOptions,
)
from eigenstream.options.parsing import option_fields
from eigenstream_service.http.routes import ROUTES
from eigenstream_service.http.routing import STREAM
from eigenstream_service.settings import Settings
from tests.answers import ROOT


def missing(names, *pages):
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    return sorted(name for name in set(names) if name not in text)


def test_every_route():
    routes = (f"`{op.method} {op.path.replace(STREAM, '…')}`" for op in ROUTES)
    assert missing(routes, "http.md") == []


def test_every_option():
    kinds = (SourceOptions, FitOptions, BulkOptions, ProjectOptions, DiagnoseOptions)
    shared = {f"`{name}`" for kind in kinds for name in option_fields(kind)}
    assert missing(shared, "options.md") == []
    kinds = [kind for op in ROUTES for kind in (op.query, op.body) if isinstance(kind, type)]
    assert (
        missing(
            {f"`{n}`" for kind in kinds for n in option_fields(kind)} - shared,
            "http.md",
            "live-streams.md",
            "figures.md",
        )
        == []
    )


def test_every_setting():
    names = (name for name, field in Settings.model_fields.items() if not field.exclude)
    assert missing((f"`--{name.replace('_', '-')}`" for name in names), "operations.md") == []


def test_every_link_leads_somewhere():
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")):
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_every_link_to_a_heading_finds_it():
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")):
        for target, anchor in re.findall(r"\]\(([^)#]*)#([^)]+)", page.read_text()):
            headings = re.findall(
                r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.M
            )
            assert anchor in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ], (page.name, anchor)


def test_the_python_reference_is_what_make_docs_gives():
    made = subprocess.check_output([sys.executable, ROOT / "docs/make_reference.py"], text=True)
    assert (ROOT / "docs/python-reference.md").read_text() == made
