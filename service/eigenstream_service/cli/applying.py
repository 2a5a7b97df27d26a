"""A command for each of a model's operations, such as `eigenstream project`."""

import sys
from pathlib import Path
from typing import Any

import click

from eigenstream.compute.applying import apply_to_source
from eigenstream.compute.clusters import connected
from eigenstream.io.writers.results import flat_tables
from eigenstream.io.writers.table_files import write_csv
from eigenstream.io.writers.targets import provenance, save_results
from eigenstream.model.diagnostics import monitor_of
from eigenstream.model.operations import Operation
from eigenstream.model.records import model_from
from eigenstream.options import LimitOptions
from eigenstream_service.cli.flags import (
    flags_for,
    given_options,
    read_model,
    scheduler_flag,
)
from eigenstream_service.cli.progress import progress_bar

_OUTPUT = "A new .zarr, .nc, .parquet, .csv or .npy. Default: print CSV."


def command_for(operation: Operation) -> click.Command:
    @click.command(operation.name, help=operation.summary, params=flags_for(operation.bulk_options))
    @click.argument("model_path", metavar="MODEL")
    @click.argument("source")
    @click.option("-o", "--output", type=Path, metavar="FILE", help=_OUTPUT)
    @scheduler_flag
    def command(
        model_path: str, source: str, output: Path | None, scheduler: str | None, **flags: Any
    ) -> None:
        options, record = given_options(operation.bulk_options, flags), read_model(model_path)
        model = model_from(record)
        with connected(scheduler), progress_bar("Applying") as progress:
            batches = apply_to_source(operation, model, source, options, progress)
            if output is None:
                write_csv(flat_tables(batches), sys.stdout.buffer, {})
            else:
                described = provenance(record, file=Path(model_path).name)
                save_results(operation, options, batches, output, described)
        if isinstance(options, LimitOptions):
            for note in monitor_of(model, options.n_components).limits(options.alpha).notes:
                click.echo(f"Note: {note}", err=True)

    return command
