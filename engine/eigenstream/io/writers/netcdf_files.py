"""Results as NetCDF: a copy of their Zarr group, a chunk at a time."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from eigenstream.data.grids import boxes, whole
from eigenstream.errors import needs_extra
from eigenstream.io.sources.groups.hdf_files import LIBRARY_LOCK


def netcdf_library() -> Any:
    try:
        import netCDF4
    except ImportError:
        raise needs_extra("NetCDF", "netcdf") from None
    return netCDF4


def copy_to_netcdf(folder: Path, target: Path) -> None:
    import zarr

    group = zarr.open_group(folder, mode="r")
    with LIBRARY_LOCK, netcdf_library().Dataset(target, "w") as file:
        file.setncatts({key: json.dumps(value) for key, value in group.attrs.items()})
        for name, array in sorted(group.arrays()):
            attributes: dict[str, Any] = {k: v for k, v in array.attrs.items() if v != ""}
            dims, kind = attributes.pop("_ARRAY_DIMENSIONS"), array.dtype.kind
            for dim, size in zip(dims, array.shape, strict=True):
                if dim not in file.dimensions:
                    file.createDimension(dim, size)
            dtype: Any = array.dtype.name if kind in "iuf" else "int8" if kind == "b" else str
            is_result = kind == "f" and name not in dims
            variable = file.createVariable(
                name, dtype, dims, fill_value=np.nan if is_result else False
            )
            variable.setncatts(attributes)
            for box in boxes(whole(array.shape), math.prod(array.chunks)) if array.size else ():
                variable[box] = np.asarray(array[box]).astype(object if dtype is str else dtype)
