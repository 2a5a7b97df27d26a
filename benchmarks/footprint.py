"""Peak memory of `eigenstream fit`, and the database's size under steady ingest."""

import shutil
import threading
import time

import anndata
import scipy.sparse

from benchmarks import data, load, processes, report

# columns, dtype, rows in a chunk
SHAPE = (100, "float32", 32_768)
NEIGHBOUR = (90, "float64", 50_000)
ARRAY_BYTES = 4 * 10**9
# files, days in each, and the grid; cells, genes, and the share of counts that are not zero
FIELDS = ((20, 100, (500, 1000)), (250_000, 20_000, 0.1))
NEIGHBOUR_FIELDS = ((42, 365, (180, 360)), (3_600_000, 2000, 0.07))
INGEST_SECONDS = 32


def run(folder, neighbours):
    _fit_memory(folder, *(NEIGHBOUR if neighbours else SHAPE))
    _field_memory(folder, *(NEIGHBOUR_FIELDS if neighbours else FIELDS))
    _database_size(folder)


def _fit_memory(folder, width, dtype, chunk_rows):
    report.heading("Peak memory of `eigenstream fit`", "Array", "Peak", "Against a tenth", "Limit")
    count = ARRAY_BYTES // (width * int(dtype[-2:]) // 8)
    peaks = []
    for rows in (count // 10, count):
        path = folder / "array.zarr"
        data.write_zarr(path, rows, width, dtype, chunk_rows)
        peaks.append(processes.measure(load.EIGENSTREAM, "fit", path).megabytes)
        shutil.rmtree(path)
        growth = (f"{peaks[-1] / peaks[0] - 1:+.1%}", "500 MB, +20%") if rows == count else ("", "")
        title = f"{rows:,} × {width} {dtype}, chunks of {chunk_rows:,}"
        report.row(title, f"{peaks[-1]:.0f} MB", *growth)


def _field_memory(folder, climate, cells):
    report.heading("`eigenstream fit`, 10 components", "Source", "Size", "Time", "Peak", "Limit")
    files, steps, grid = climate
    data.write_netcdf(path := folder / "field", *climate)
    _report_fit(
        f"{files} NetCDF files, {files * steps:,} × {grid[0]} × {grid[1]}", path, *data.GRID
    )
    shutil.rmtree(path)
    count, width, density = cells
    parts = [data.counts(count // 10, width, density, seed) for seed in range(10)]
    matrix = scipy.sparse.csr_matrix(scipy.sparse.vstack(parts))
    del parts
    for layout in ("csr", "csc"):
        anndata.AnnData(matrix := matrix.asformat(layout)).write_h5ad(path := folder / "cells.h5ad")
        _report_fit(f"`.h5ad`, {layout.upper()}, {count:,} × {width:,} at {density:.0%}", path)
        path.unlink()


def _report_fit(title, path, *options):
    run = processes.measure(load.EIGENSTREAM, "fit", path, "--n-components", "10", *options)
    size = f"{data.size_on_disk(path) / 1e9:.1f} GB"
    report.row(title, size, report.duration(run.seconds), f"{run.megabytes:,.0f} MB", "1,500 MB")


def _database_size(folder):
    step = INGEST_SECONDS // 4
    report.heading(
        "Largest size of the database and its log, under full-speed ingest without keys",
        *("Chunks", *(f"To {step * (n + 1)} s" for n in range(4)), "Received"),
    )
    for count in (1, 1000):
        database, body = folder / f"data-{count}", load.npy(data.rows(count, 128))
        with load.serving(load.EIGENSTREAM, "serve", "--data-dir", database) as client:
            path = "/v1/streams/steady"
            arguments = (
                client,
                f"{path}/chunks",
                body,
                "application/x-npy",
                folder,
                INGEST_SECONDS,
            )
            sender = threading.Thread(target=load.rate, args=arguments)
            sender.start()
            sizes = [_largest_size(database, step) for _ in range(4)]
            sender.join()
            received = client.get(path).json()["rows"] * 128 * 8
        cells = (f"{size / 1e6:,.0f} MB" for size in (*sizes, received))
        report.row(f"{count:,} × 128", *cells)


def _largest_size(database, seconds):
    sizes = []
    for _ in range(seconds * 10):
        sizes.append(sum(file.stat().st_size for file in database.glob("eigenstream.db*")))
        time.sleep(0.1)
    return max(sizes)
