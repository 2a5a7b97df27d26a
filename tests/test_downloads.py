"""Public files as their publishers offer them, read with only what errors and notes advise."""

import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

import eigenstream as es
from eigenstream_service.cli import main
from tests.answers import data_file
from tests.servers import as_query, ok

STANDARDIZED = {"standardize": True}
#: The analysis, the shape and the first eigenvalues.
ANSWERS = {
    "worldbank_gdp.csv": (STANDARDIZED, (112, 55), [54.55698592, 0.2900973923, 0.1179836211]),
    "FRB_H15.csv": ({}, (5627, 11), [19.7688782, 2.841618754, 0.2378337797]),
    "gistemp.csv": (STANDARDIZED, (137, 18), [16.74419901, 0.5073288329, 0.1719937976]),
    "honey.csv": ({}, (165, 450), [17.05897827, 3.189996794, 1.518546919]),
    "ABS_plastic.csv": ({}, (500, 228), [10308817.56, 4322162.818, 883296.574]),
    "AirQualityUCI.csv": (STANDARDIZED, (827, 13), [9.284141954, 1.874694631, 0.9367709541]),
    "AirQualityUCI.xlsx": (STANDARDIZED, (827, 13), [9.284204887, 1.874880668, 0.9365593074]),
    "kamyr.csv": (STANDARDIZED, (44, 10), [2.768124645, 2.208099927, 1.669773971]),
    "sst_ndjfm_anom.nc": (
        {"column_weights": "coslat"},
        (50, 450),
        [58.19369893, 15.34694298, 8.471451884],
    ),
}
#: What a reader of each kind of advice would do first.
ADVICE = {
    r"say header=true": lambda _: {"header": True},
    r"say header_rows=(\d+)": lambda rows: {"header_rows": int(rows[1])},
    r'"([^"]*)" is not a number.* missing_values': lambda cell: {"missing_values": [cell[1]]},
    r"The value (\S+) .* missing_values": lambda value: {"missing_values": [float(value[1])]},
    r"say missing=drop": lambda _: {"missing": "drop"},
    r"feature_dims=(\S+)": lambda dims: {"feature_dims": dims[1].split(",")},
    r"say transpose": lambda _: {"transpose": True},
}


def advised(text):
    found = (follow(m) for pattern, follow in ADVICE.items() if (m := re.search(pattern, text)))
    return next(found, {})


def reading_options(path, analysis):
    options = {}
    for _ in range(6):
        try:
            advice = advised(" ".join(es.fit(path, **options, **analysis).notes))
        except es.EigenstreamError as error:
            if not (advice := advised(str(error))):
                raise
        if not advice:
            return options
        options |= advice
    pytest.fail(f"the advice leads nowhere: {options}")


@pytest.mark.parametrize("name", ANSWERS)
def test_following_the_advice_gives_the_answer_through_each_interface(server, stream, name):
    path, (analysis, shape, eigenvalues) = data_file(f"downloads/{name}"), ANSWERS[name]
    reading = reading_options(path, analysis)
    model = es.fit(path, **reading, **analysis)
    flags = [
        f"--{n.replace('_', '-')}" + ("" if v is True else f"={v}")
        for n, v in as_query(reading | analysis).items()
    ]
    printed = json.loads(CliRunner().invoke(main, ["fit", str(path), "--json", *flags]).stdout)
    (copy := server.sources / f"{stream.name}-{name}").write_bytes(path.read_bytes())
    assert stream.imported(copy, **reading)["state"] == "done"
    posted = server.stream(f"{stream.name}-posted")
    empty = [*model.schema.masked]  # one chunk cannot tell that a column is always empty
    posted.add(path.read_bytes(), **as_query(reading | ({"exclude": empty} if empty else {})))
    local = {**vars(model), "explained_variance": model.explained_variance}
    for found in (local, printed, stream.fit(**analysis), posted.fit(**analysis)):
        assert (found["rows"], len(found["columns"])) == shape
        np.testing.assert_allclose(found["explained_variance"][:3], eigenvalues, rtol=1e-8)

    # The model reads its own file again with no more said.
    served = ok(stream.post("project", path.read_bytes(), missing="drop", n_components=3))["scores"]
    for scores in (model.project(path, missing="drop")[:, :3], [row for row in served if row]):
        complete = np.array(scores)[~np.isnan(scores).any(axis=1)]
        assert len(complete) == shape[0]
        np.testing.assert_allclose(complete.var(axis=0, ddof=1), eigenvalues, rtol=1e-8)
