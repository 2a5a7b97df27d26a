import base64
import json
import shutil
import warnings

import numcodecs
import numpy as np
import pytest
import xarray
import zarr
from zarr import codecs

import eigenstream as es
from tests.answers import assert_exact, correlated, two_pass
from tests.writers import zstd

ROWS = correlated(103, 7) * 10 + 100

ENCODINGS = {
    "zstd": {},
    "raw": {"compressors": None},
    "gzip and crc32c": {"compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()]},
    "blosc": {"compressors": codecs.BloscCodec()},
    "transposed": {"filters": [codecs.TransposeCodec(order=(1, 0))]},
    "big-endian": {"serializer": codecs.BytesCodec(endian="big")},
    "dotted keys": {"chunk_key_encoding": {"name": "v2", "separator": "."}},
    "shards": {"shards": (40, 42)},
    "index first": {"shards": {"shape": (20, 21), "index_location": "start"}},
    "left to Zarr": {"compressors": [{"name": "numcodecs.lz4", "configuration": {}}]},
    "left to Zarr, in shards": {
        "shards": (40, 21),
        "compressors": [{"name": "numcodecs.zlib", "configuration": {}}],
    },
    "format 2": {"zarr_format": 2},
    "format 2, Fortran": {"zarr_format": 2, "order": "F", "compressors": numcodecs.Blosc()},
    "format 2, filtered": {"zarr_format": 2, "filters": [numcodecs.Shuffle(8)], "order": "F"},
    "format 2, raw": {"zarr_format": 2, "compressors": None},
}


def create(path, shape=ROWS.shape, dtype="f8", **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that some codecs are outside the specification
        return zarr.create_array(path, shape=shape, dtype=dtype, **options)


@pytest.mark.filterwarnings("ignore:Numcodecs")
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("chunks", [(10, 7), (20, 3)])
def test_every_encoding_and_its_unwritten_chunks(tmp_path, encoding, chunks):
    array = create(tmp_path, chunks=chunks, fill_value=5, **ENCODINGS[encoding])
    array[:20], array[80:] = ROWS[:20], ROWS[80:]
    with pytest.raises(es.EigenstreamError, match=r"[12][./]0.*absent_chunks|0/0.*absent_chunks"):
        es.accumulate(tmp_path)
    assert_exact(es.accumulate(tmp_path, absent_chunks="fill").covariance(), two_pass(array[:]))
    skipping = es.accumulate(tmp_path, absent_chunks="skip")
    assert (skipping.rows, skipping.dropped) == (43, 60)
    assert_exact(skipping.covariance(), two_pass(np.r_[ROWS[:20], ROWS[80:]]))
    array[:] = ROWS
    assert_exact(es.accumulate(tmp_path).covariance(), two_pass(ROWS))


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", ">i4", "u8", "f2", "f4", ">f8"])
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_every_real_dtype(tmp_path, dtype, zarr_format):
    rows = (ROWS > 100 if dtype == "?" else ROWS.clip(1, 250)).astype(dtype)
    create(tmp_path, dtype=dtype, chunks=(50, 4), zarr_format=zarr_format)[:] = rows
    assert_exact(es.accumulate(tmp_path).covariance(), two_pass(rows))


@pytest.mark.parametrize("compressor", [codecs.ZstdCodec(), codecs.BloscCodec()])
def test_large_chunks_in_reused_buffers(tmp_path, compressor):
    rows = correlated(150_000, 8)
    create(tmp_path, rows.shape, chunks=(4000, 8), compressors=compressor)[:] = rows
    assert_exact(es.accumulate(tmp_path).covariance(), two_pass(rows))


def test_stores_other_than_a_folder(tmp_path):
    in_memory = create(zarr.storage.MemoryStore(), chunks=(10, 7), shards=(40, 7))
    in_memory[:] = create(tmp_path / "a", chunks=(10, 7), shards=(40, 7))[:] = ROWS
    zipped = shutil.make_archive(tmp_path / "a", "zip", tmp_path / "a")
    for source in (in_memory, zipped):
        assert_exact(es.accumulate(source).covariance(), two_pass(ROWS))


def test_chunks_of_varying_size(tmp_path):
    if not hasattr(zarr.Array, "write_chunk_sizes"):
        pytest.skip("this Zarr has no rectilinear grids")
    with zarr.config.set({"array.rectilinear_chunks": True}):
        create(tmp_path, chunks=[[3, 60, 40], [2, 5]])[:63] = ROWS[:63]
        moments = es.accumulate(tmp_path, absent_chunks="skip")
    assert_exact(moments.covariance(), two_pass(ROWS[:63]))


@pytest.mark.filterwarnings("ignore:Combining")
def test_nested_shards_need_a_decision(tmp_path):
    inner = codecs.ShardingCodec(chunk_shape=(5, 7))
    create(tmp_path, chunks=(10, 7), shards=(40, 7), serializer=inner, compressors=None)[:] = ROWS
    with pytest.raises(es.EigenstreamError, match="absent_chunks=fill"):
        es.accumulate(tmp_path)
    assert_exact(es.accumulate(tmp_path, absent_chunks="fill").covariance(), two_pass(ROWS))


@pytest.mark.parametrize("encoding", ["zstd", "raw", "blosc", "shards", "format 2"])
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b""])
def test_a_damaged_chunk_is_named(tmp_path, encoding, damage):
    create(tmp_path, chunks=(20, 7), **ENCODINGS[encoding])[:] = ROWS
    key = "1.0" if encoding == "format 2" else "c/1/0"
    (tmp_path / key).write_bytes(damage((tmp_path / key).read_bytes()))
    with pytest.raises(es.EigenstreamError, match=key):
        es.accumulate(tmp_path)


def test_a_chunk_of_the_wrong_size_is_not_padded_with_the_one_before(tmp_path):
    create(tmp_path, (40_000, 2), chunks=(20_000, 2))[:] = 1
    (tmp_path / "c/1/0").write_bytes(numcodecs.Zstd().encode(correlated(19_000, 2)))
    with pytest.raises(es.EigenstreamError, match="c/1/0"):
        es.accumulate(tmp_path)


def test_a_frame_of_no_stated_size_before_a_damaged_one_is_refused(tmp_path):
    create(tmp_path, (20, 7), chunks=(20, 7))[:] = ROWS[:20]
    unsized = zstd.ZstdCompressor()
    frame = unsized.compress(ROWS[:20].tobytes()) + unsized.flush()
    (tmp_path / "c/0/0").write_bytes(frame)
    assert_exact(es.accumulate(tmp_path).covariance(), two_pass(ROWS[:20]))
    endless = base64.b64decode(  # to numcodecs
        "KLUv/RAAcQIArDgAAPA/AEAABADX/ztzAA4Gw+AAFkUAAAgAAQD88A6EASi1"
        "L/2gAHECAKwAADgAAPA/AEAABADX/ztzAA4Gw+AAFkUAAAgAAQD88A6EKA=="
    )
    for damaged in (frame + frame[:-9], endless):
        (tmp_path / "c/0/0").write_bytes(damaged)
        with pytest.raises(es.EigenstreamError, match="c/0/0"):
            es.accumulate(tmp_path)


def test_the_pickle_codec_is_refused(tmp_path):
    create(tmp_path, chunks=(50, 7), zarr_format=2)[:] = ROWS
    metadata = json.loads((tmp_path / ".zarray").read_text())
    (tmp_path / ".zarray").write_text(json.dumps(metadata | {"compressor": {"id": "pickle"}}))
    with pytest.raises(es.EigenstreamError, match="pickle"):
        es.accumulate(tmp_path)


def test_a_group_is_read_without_its_stale_consolidated_metadata(tmp_path):
    group = zarr.create_group(tmp_path, zarr_format=2)
    array = group.create_array("deep/a", data=ROWS[:50], chunks=(20, 7))
    group.create_array("b", data=ROWS), group.create_array("c", data=ROWS)
    zarr.consolidate_metadata(tmp_path)
    array.append(ROWS[50:])
    assert_exact(es.accumulate(tmp_path, variable="deep/a").covariance(), two_pass(ROWS))
    for options in ({}, {"variable": "../elsewhere"}):
        with pytest.raises(es.EigenstreamError, match='"b", "c"'):
            es.accumulate(tmp_path, **options)


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "int16", "scale_factor": 0.01, "add_offset": 100.0, "_FillValue": -9999},
        {"dtype": "float32", "_FillValue": 1e20},
    ],
)
def test_xarrays_packing_and_fill_values(tmp_path, zarr_format, encoding):
    def write(rows):
        dataset = xarray.Dataset({"v": (("t", "x"), rows)})
        options = {"zarr_format": zarr_format, "consolidated": False}
        dataset.to_zarr(tmp_path, mode="w", encoding={"v": encoding}, **options)
        return xarray.open_zarr(tmp_path, consolidated=False)["v"].values

    decoded = write(ROWS)
    assert_exact(es.accumulate(tmp_path).covariance(), two_pass(decoded))
    write(np.where(np.arange(103)[:, None] == 9, np.nan, ROWS))
    with pytest.raises(es.EigenstreamError, match=r"row 10.*missing"):
        es.accumulate(tmp_path)
