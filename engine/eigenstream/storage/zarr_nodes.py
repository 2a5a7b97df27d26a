"""Opening Zarr arrays and groups safely, and writing arrays that xarray understands."""

import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eigenstream.errors import Invalid, Unreadable, Unsupported, listing, quote
from eigenstream.storage.locations import S3

ZARR_MARKS = frozenset({"zarr.json", ".zarray", ".zgroup"})


def open_node(path: os.PathLike[str] | str) -> Any:
    """The array or group in a folder, a zip file or S3, read-only."""
    import zarr

    location = os.fspath(path)
    remote = location.startswith(S3)
    if not remote and not os.path.exists(location):
        raise Invalid("source_not_found", f"{quote(path)} does not exist")
    try:
        store: Any
        inside = ""
        if remote:
            store = zarr.storage.FsspecStore.from_url(location, {"use_listings_cache": False}, True)
        elif os.path.isfile(location):
            store, inside = zarr.storage.ZipStore(location, mode="r"), _top_folder(location)
        else:
            store = Path(location)
        try:
            return zarr.open_array(store, path=inside, mode="r")
        except (FileNotFoundError, ValueError) as not_an_array:
            try:
                # Consolidated metadata goes stale when an array grows.
                return zarr.open_group(store, path=inside, mode="r", use_consolidated=False)
            except (FileNotFoundError, ValueError):
                raise not_an_array from None
    except Unsupported:
        raise
    except Exception as error:  # damaged metadata fails in many ways
        raise Unreadable("unreadable_zarr", f"{quote(path)} is not Zarr: {error}") from error


def _top_folder(path: str) -> str:
    """`zip -r` puts the store's own name before each member."""
    with zipfile.ZipFile(path) as zipped:
        members = [name.rpartition("/") for name in zipped.namelist()]
    folders = [folder for folder, _, name in members if name in ZARR_MARKS]
    if not folders:
        names = listing([name for _, _, name in members if name], 3)
        message = f"{quote(path)} is a zip file of {names}, and no Zarr store; unpack it"
        raise Unsupported("unsupported_format", message)
    top = min(folders, key=len)
    if not all(f"{folder}/".startswith(top and f"{top}/") for folder in folders):
        raise Unsupported("unsupported_format", f"{quote(path)} holds several stores; unpack it")
    return top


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
