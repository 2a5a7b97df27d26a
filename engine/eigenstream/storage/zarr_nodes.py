"""Opening Zarr arrays and groups safely, and writing arrays that xarray understands."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eigenstream.errors import Invalid, Unreadable, Unsupported, quote
from eigenstream.storage.locations import S3


def open_node(path: Path | str) -> Any:
    """The array or group in a folder, a zip file or S3, read-only."""
    import zarr

    location = str(path)
    remote = location.startswith(S3)
    if not remote and not os.path.exists(location):
        raise Invalid("source_not_found", f"{quote(path)} does not exist")
    try:
        store: Any
        if remote:
            store = zarr.storage.FsspecStore.from_url(location, {"use_listings_cache": False}, True)
        else:
            store = zarr.storage.ZipStore(path, mode="r") if os.path.isfile(path) else Path(path)
        try:
            return zarr.open_array(store, mode="r")
        except (FileNotFoundError, ValueError) as not_an_array:
            try:
                # Consolidated metadata goes stale when an array grows.
                return zarr.open_group(store, mode="r", use_consolidated=False)
            except (FileNotFoundError, ValueError):
                raise not_an_array from None
    except Exception as error:  # damaged metadata fails in many ways
        raise Unreadable("unreadable_zarr", f"{quote(path)} is not Zarr: {error}") from error


def refuse_pickle(array: Any) -> None:
    """Decoding a pickle runs code, and format 2 metadata can name that codec."""
    if array.metadata.zarr_format == 2:
        codecs = (*array.filters, *array.compressors)
        if any(codec.codec_id == "pickle" for codec in codecs):
            raise Unsupported("unsafe_codec", "the array uses the pickle codec, which can run code")


def create_group(path: Path, attributes: dict[str, Any]) -> Any:
    """Format 2, because every Zarr reader knows its strings and its consolidated metadata."""
    import zarr

    return zarr.create_group(path, zarr_format=2, attributes=attributes)


def create_array(
    group: Any,
    name: str,
    dimensions: Sequence[str],
    like: np.ndarray,
    chunks: Sequence[int],
    attributes: Mapping[str, Any] | None = None,
) -> Any:
    """An unwritten array with the shape and type of `like`. `chunks` are the leading sizes."""
    return group.create_array(
        name,
        shape=like.shape,
        dtype=str if like.dtype.kind in "OUT" else like.dtype,
        chunks=tuple(max(1, size) for size in (*chunks, *like.shape[len(chunks) :])),
        fill_value=None,  # xarray would mask a fill value
        attributes={**(attributes or {}), "_ARRAY_DIMENSIONS": list(dimensions)},
        config={"write_empty_chunks": True},
    )
