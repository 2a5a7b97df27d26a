"""AnnData in memory, or backed by its file. anndata is imported only by those who have one."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from eigenstream.data.frames import is_pandas_frame
from eigenstream.data.grids import ArrayHeader
from eigenstream.data.read_context import ReadContext
from eigenstream.data.schema import choose_variable
from eigenstream.io.sources.groups.anndata_files import anndata_header


def is_anndata(data: Any) -> bool:
    return (module := sys.modules.get("anndata")) is not None and isinstance(data, module.AnnData)


def is_backed_sparse(data: Any) -> bool:
    kinds = sys.modules.get("anndata.abc")
    return kinds is not None and isinstance(data, kinds.CSRDataset | kinds.CSCDataset)


def chosen_arrays(adata: Any, context: ReadContext) -> list[tuple[Any, ArrayHeader]]:
    known = ["X", *(() if adata.raw is None else ("raw/X",))]
    known += [
        f"{group}/{key}" for group in ("layers", "obsm") for key in getattr(adata, group) if key
    ]

    def array_at(path: str) -> Any:
        group, _, key = path.partition("/")
        return adata.X if not key else adata.raw.X if group == "raw" else getattr(adata, group)[key]

    def frame(path: str) -> Mapping[str, Any]:
        own = adata.raw.var if path == "raw/var" else getattr(adata, path)
        own = own.to_memory() if hasattr(own, "to_memory") else own
        columns = {str(name): series.array for name, series in own.items()}
        return {path.rpartition("/")[2]: own.index.array} | columns

    found = []
    for name in context.chosen_variables(known.__contains__, known.copy, "X"):
        if (array := array_at(name)) is None:
            choose_variable(known[1:], name, "AnnData")
        names = list(map(str, array.columns)) if is_pandas_frame(array) else []
        array = np.asarray(array) if names else array
        found.append((array, anndata_header(name, tuple(array.shape), frame, names)))
    return found
