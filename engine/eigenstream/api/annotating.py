"""A model's results, stored in an AnnData where scanpy keeps its own."""

from typing import Any

import numpy as np

from eigenstream.api.containers import apply_to
from eigenstream.data.read_context import ReadContext
from eigenstream.data.selection import places_among
from eigenstream.errors import Invalid
from eigenstream.io.sources.array_objects import matrix_of
from eigenstream.io.sources.groups.anndata_objects import is_anndata
from eigenstream.model.fitted import FittedModel
from eigenstream.model.operations import PROJECT
from eigenstream.options import BulkOptions


def annotate(model: FittedModel, adata: Any, options: BulkOptions) -> None:
    if not is_anndata(adata):
        raise Invalid("unsupported_source", "annotate takes an AnnData; for others, use project")
    if adata.is_view and adata.isbacked:
        raise Invalid(
            "unsupported_source", "a view of a backed AnnData cannot change; use to_memory()"
        )
    matrix = matrix_of(adata, ReadContext(options, model.schema))
    variable = matrix.variable or ""
    if matrix.layout.order != [0, 1] or not (variable == "X" or variable.startswith("layers/")):
        message = "annotate needs a model of the genes in X or in a layer; use project"
        raise Invalid("invalid_option", message)
    scores = apply_to(PROJECT, model, adata, options)
    kept, places = (
        scores.shape[1],
        places_among(matrix.layout.template, model.schema, model.columns),
    )
    adata.obsm["X_pca"] = scores
    adata.varm["PCs"] = np.where(places[:, np.newaxis] < 0, 0, model.components[:kept].T[places])
    layer = {} if variable == "X" else {"layer": variable.removeprefix("layers/")}
    adata.uns["pca"] = {
        "params": {"zero_center": model.options.center, "use_highly_variable": False, **layer},
        "variance": model.explained_variance[:kept].copy(),
        "variance_ratio": model.explained_variance_ratio[:kept],
    }
