"""One table with gaps, weights and labels gives one model, whichever way it goes in."""

import itertools
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import eigenstream as es
from eigenstream.compute import clusters, fitting
from eigenstream.compute.wide import plans
from eigenstream_service import Client
from eigenstream_service.cli import main
from tests.answers import close, correlated, two_pass
from tests.clusters import Cluster
from tests.servers import as_query, ok

KEPT = 2
_names = (f"one-model-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("dask")) as running:
        yield running


@st.composite
def tables(draw):
    """A frame, the options that read it, and the rows, weights and counts that it stands for."""
    seed, count = draw(st.integers(0, 2**16)), draw(st.integers(60, 300))
    width, random = draw(st.integers(14, 24)), np.random.default_rng(seed)
    values = correlated(count, width, seed) * 0.7 ** np.arange(width) + draw(
        st.sampled_from([0, 1e4])
    )
    values[random.random(values.shape) < 0.01] = np.nan
    options = {"missing": draw(st.sampled_from(["drop", "mean"])), "missing_values": ["?", -999]}
    frame = pd.DataFrame(values, columns=[f"c{index}" for index in range(width)])
    frame["c1"] = frame["c1"].fillna(-999)
    frame.insert(0, "site", random.choice(["north", "south, lower"], count))
    frame.insert(draw(st.integers(1, width)), "sample_id", np.arange(count))
    weights, counts, kept = np.ones(count), np.ones(count, int), np.ones(count, bool)
    if draw(st.booleans()):
        weights = random.uniform(0.1, 3, count) * (random.random(count) > 0.05)
        frame["w"], options["weights"] = weights, "w"
    if draw(st.booleans()):
        counts = random.integers(0, 4, count)
        frame["n"], options["counts"] = counts, "n"
    if options["missing"] == "drop":
        kept = ~np.isnan(values).any(axis=1)
        if draw(st.booleans()):
            unknown = random.random(count) < 0.1
            frame.loc[unknown, "site"], options["required"] = None, ["site"]
            kept &= ~unknown
    else:
        mass = (weights * counts)[:, np.newaxis] * ~np.isnan(values)
        values = np.where(np.isnan(values), np.nansum(values * mass, 0) / mass.sum(0), values)
    kept &= weights * counts > 0
    return frame, options, (values[kept], weights[kept], counts[kept])


def as_text(frame):
    return frame.to_csv(index=False, na_rep="?")


@pytest.mark.real_server
@settings(max_examples=12, phases=[Phase.generate])
@given(table=tables(), standardize=st.booleans(), cuts=st.sets(st.integers(10, 59), max_size=3))
def test_every_way_in_gives_the_same_model(real_server, cluster, table, standardize, cuts):
    frame, reading, (rows, weights, counts) = table
    analysis = {"n_components": KEPT, "standardize": standardize}
    pieces = [frame[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), len(frame)])]
    (folder := real_server.sources / next(_names)).mkdir()
    for number, piece in enumerate(pieces):
        if number % 2:
            piece[piece.columns[::-1]].to_parquet(folder / f"{number}.parquet", index=False)
        else:
            (folder / f"{number}.csv").write_text(as_text(piece))

    def served(send):
        send(stream := real_server.stream(next(_names)))
        stream.fit(**analysis)
        with Client(real_server.url) as client:
            return client.model(stream.name)

    def post(stream):
        for piece in pieces:
            ok(stream.post("chunks", as_text(piece), **as_query(reading)))

    def push(stream):
        flags = [f"--{name.replace('_', '-')}={v}" for name, v in as_query(reading).items()]
        command = ["push", str(folder), "--stream", stream.name, "--url", real_server.url]
        result = CliRunner().invoke(main, command + flags, catch_exceptions=False)
        assert result.exit_code == 0, result.output

    models = {
        "a frame": es.fit(frame, **reading, **analysis),
        "frames": es.fit(pieces, **reading, **analysis),
        "files": es.fit(folder, **reading, **analysis),
        "an import": served(lambda stream: stream.imported(folder, **reading)),
    }
    if reading["missing"] == "drop":  # the mean is a whole source's, which no chunk knows
        models |= {"chunks": served(post), "push": served(push)}
    tasks = cluster.tasks_run()
    with clusters.connected(cluster.address):
        models["a cluster"] = es.fit(folder, **reading, **analysis)
    assert cluster.tasks_run() > tasks
    for method in ("gram", "krylov"):
        with (
            patch.object(fitting, "choose", return_value=method),
            patch.object(plans, "choose", return_value=method),
        ):
            models[method] = es.fit(folder, **reading, **analysis)
        assert models[method].method == method

    covariance = two_pass(rows, weights, counts)
    scale = np.sqrt(covariance.diagonal()) if standardize else np.ones(len(covariance))
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    variances, axes = variances[::-1], axes[:, ::-1][:, :KEPT].T
    axes = axes * np.sign(axes[range(KEPT), np.abs(axes).argmax(axis=1)])[:, np.newaxis]
    for way, model in models.items():
        assert model.columns == tuple(f"c{index}" for index in range(rows.shape[1])), way
        assert (model.schema, model.rows) == (models["a frame"].schema, counts.sum()), way
        close(model.mean, np.average(rows, 0, weights * counts), 1e-10)
        close(model.scale / scale, 1, 1e-10)
        close(model.explained_variance / variances[:KEPT], 1, 1e-10)
        close(model.total_variance / variances.sum(), 1, 1e-10)
        close(model.components, axes, 1e-6 if way == "krylov" else 1e-9)
