"""`eigenstream project`."""

import sys
from pathlib import Path
from typing import Any

import click

from eigenstream.compute.applying import project_source
from eigenstream.compute.clusters import connected
from eigenstream.io.writers.results import flat_tables
from eigenstream.io.writers.table_files import write_csv
from eigenstream.io.writers.targets import provenance, save_scores
from eigenstream.options import BulkProjectOptions
from eigenstream_service.cli.flags import (
    flags_for,
    for_cluster,
    given_options,
    load_model,
    scheduler_flag,
)
from eigenstream_service.cli.progress import progress_bar


@click.command("project", params=flags_for(BulkProjectOptions))
@click.argument("model_path", metavar="MODEL")
@click.argument("source")
@click.option(
    "-o",
    "--output",
    type=Path,
    metavar="SCORES",
    help="A new .zarr, .parquet, .csv or .npy. Default: print CSV.",
)
@scheduler_flag
def command(
    model_path: str, source: str, output: Path | None, scheduler: str | None, **flags: Any
) -> None:
    """Turn a source's rows into scores, in order."""
    options = BulkProjectOptions(**given_options(BulkProjectOptions, flags))
    model = load_model(model_path)
    with connected(scheduler), progress_bar("Projecting") as progress:
        batches = project_source(model, for_cluster(source, scheduler), options, progress)
        if output is None:
            write_csv(flat_tables(batches), sys.stdout.buffer, {})
        else:
            save_scores(batches, output, provenance(model, file=Path(model_path).name))
