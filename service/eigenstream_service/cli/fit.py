"""`eigenstream fit`."""

import json
from pathlib import Path
from typing import Any

import click

from eigenstream import Model, fit
from eigenstream.analyses.notes import LABELS_NOTE
from eigenstream.compute.clusters import connected
from eigenstream.errors import listing
from eigenstream.model.fitted import variance_table
from eigenstream.model.records import summary_of
from eigenstream.options import SourceFitOptions
from eigenstream.storage.archive import check_target
from eigenstream_service.cli.flags import flags_for, given_options, scheduler_flag
from eigenstream_service.cli.progress import progress_bar

_MOST_LINES = 30
_BAR_WIDTH = 20


@click.command("fit", params=flags_for(SourceFitOptions))
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("-o", "--output", type=Path, metavar="MODEL.zarr", help="Save the model here.")
@click.option("--json", "as_json", is_flag=True, help="Print the model as JSON.")
@click.option("--memory", metavar="SIZE", help="The memory that a pass may use.  [default: 1GB]")
@scheduler_flag
def fit_command(
    sources: tuple[str, ...],
    output: Path | None,
    as_json: bool,
    memory: str | None,
    scheduler: str | None,
    **flags: Any,
) -> None:
    """Fit a model to files, Zarr stores, folders, globs or s3:// URLs."""
    options = given_options(SourceFitOptions, flags)
    if output is not None:
        check_target(output, "model")  # before the pass, which may be long
    with connected(scheduler), progress_bar("Reading") as progress:
        model = fit(sources, memory=memory, progress=progress, **vars(options))
    if output is not None:
        model.save(output)
    if as_json:
        click.echo(json.dumps({"version": None, "parts": [], **summary_of(model)}))
    else:
        click.echo(_variance_table(model))


def _variance_table(model: Model) -> str:
    lines = [f"{model.rows:,} rows × {len(model.columns):,} columns, "]
    if model.method == "krylov":
        lines[0] += f"{model.passes:,} passes to a residual of {model.residual:.0e}"
    else:
        lines[0] += f"rank {model.rank:,}"
    if model.schema.labels:
        lines.append(f"Labels, left out: {listing(model.schema.labels, 20)}")
    lines += ["", f"{'':7}{'Variance':>13}{'Std. dev.':>13}{'Share':>9}{'Cumulative':>12}"]
    table = variance_table(model).values
    for number, (variance, share, cumulative) in enumerate(table, 1):
        if number == _MOST_LINES < len(table):
            lines.append("…")
        if number < _MOST_LINES or number == len(table):
            figures = f"{variance:13.7g}{variance**0.5:13.7g}{share:9.2%}{cumulative:12.2%}"
            lines.append(f"PC{number:<5}{figures}  {'█' * round(share * _BAR_WIDTH)}".rstrip())
    if notes := [f"Note: {note}" for note in model.notes if not note.startswith(LABELS_NOTE)]:
        lines += ["", *notes]
    return "\n".join(lines)
