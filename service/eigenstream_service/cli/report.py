"""`eigenstream report`."""

from pathlib import Path
from typing import Any

import click

from eigenstream.model.records import model_from
from eigenstream.options import BulkOptions, FigureOptions
from eigenstream.options.parsing import compose
from eigenstream.plots.model_figures import model_figures
from eigenstream.plots.reports import is_report, report_html
from eigenstream.plots.row_figures import row_figures
from eigenstream.plots.samples import sample_of
from eigenstream.storage.atomic_files import check_writable, whole_or_absent
from eigenstream_service.cli.flags import flags_for, given_options, read_model
from eigenstream_service.cli.progress import progress_bar

_OPTIONS = compose(BulkOptions, FigureOptions)


@click.command("report", params=flags_for(_OPTIONS))
@click.argument("model_path", metavar="MODEL")
@click.argument("source", required=False)
@click.option(
    "-o",
    "--output",
    type=Path,
    required=True,
    metavar="REPORT.html",
    help="The file to write. It replaces only an earlier report.",
)
def report_command(model_path: str, source: str | None, output: Path, **flags: Any) -> None:
    """Write a model's figures, with those of a source's rows, as one self-contained page."""
    options = given_options(_OPTIONS, flags)
    model = model_from(read_model(model_path))
    check_writable(output, is_report(output))  # before the pass, which may be long
    figures = model_figures(model)
    if source is not None:
        with progress_bar("Reading") as progress:
            figures += row_figures(model, sample_of(model, source, options, progress))
    with whole_or_absent(output, replace=is_report(output)) as draft:
        draft.write_text(report_html(Path(model_path).name, model, figures), "utf-8")
