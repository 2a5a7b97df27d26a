"""Jobs, federation and backups, which have no peer: each beside the same work without a service."""

import itertools
import shutil
import subprocess
from functools import partial

import eigenstream as es
from benchmarks import data, load, report
from benchmarks.report import Run
from benchmarks.timing import best
from eigenstream_service import Client

# rows of the Zarr array, and columns
SIZES = [(150, 4), (2_000_000, 128)]
NEIGHBOURS = [(500, 9), (2_500_000, 100)]
_numbers = itertools.count()


def run(folder, neighbours):
    roots = ("--allow-source", folder, "--allow-target", folder)
    for count, width in NEIGHBOURS if neighbours else SIZES:
        database = folder / f"data-{width}"
        data.write_zarr(
            source := folder / f"{width}.zarr", count, width, "float32", min(count, 32_768)
        )
        with load.serving(load.EIGENSTREAM, "serve", "--data-dir", database, *roots) as http:
            client = Client(str(http.base_url))
            _jobs(client, folder, source, f"{count:,} × {width}")
            _summaries(client, min(8 * width, 1024))
            _backups(folder, database)


def _show(work, interface, ours, name=None, alone=None):
    report.result(work, interface, Run(best(ours)[0]), limit=name and (name, best(alone)[0]))


def _command(*arguments):
    subprocess.run([load.EIGENSTREAM, *arguments], check=True, stdout=subprocess.DEVNULL)


def _jobs(client, folder, source, shape):
    def project():
        client.wait(client.start_projection("s", source, folder / f"{next(_numbers)}-scores.zarr"))

    def project_alone():
        _command("project", model, source, "-o", folder / f"{next(_numbers)}-scores.zarr")

    _show(
        f"Import Zarr, {shape}",
        "HTTP",
        lambda: client.wait(client.start_import("s", source)),
        "library",
        partial(es.accumulate, source),
    )
    client.fit("s", n_components=4)
    client.model("s").save(model := folder / "model.zarr")
    _show(f"Project Zarr to Zarr, {shape}", "HTTP", project, "command", project_alone)


def _summaries(client, width):
    rows = data.rows(2000, width)
    moments = es.accumulate(rows)
    model = es.decompose(moments, n_components=16)
    works = {
        "Post Moments": partial(client.add_moments, "wide", moments),
        "Download Moments": partial(client.moments, "wide"),
        "Publish a model": partial(client.publish, "wide", model),
        "Compare models": partial(client.compare, "wide", 1, 2),
        "Drift of one part": partial(client.drift, "wide"),
    }
    for name, work in works.items():
        _show(f"{name}, {width:,} columns", "HTTP", work)
    scores = model.project(rows)
    _show(
        f"Reconstruct 2,000 × {width:,}, npy",
        "HTTP",
        partial(client.reconstruct, "wide", scores),
        "library",
        partial(model.reconstruct, scores),
    )
    for part in range(width // 10):
        client.add_moments("wide", moments, part=str(part))


def _backups(folder, database):
    def back_up():
        file.unlink(missing_ok=True)
        _command("backup", file, "--data-dir", database)

    file = folder / "backup.db"
    back_up()
    size = f"{file.stat().st_size / 1e6:,.1f} MB"
    copying = ("copying the file", partial(shutil.copyfile, file, folder / "copy.db"))
    copying = copying if file.stat().st_size > 1e8 else ()
    _show(f"Back up {size}", "command", back_up, *copying)
    _show(
        f"Restore {size}",
        "command",
        lambda: _command("restore", file, "--data-dir", folder / f"new-{next(_numbers)}"),
        *copying,
    )
