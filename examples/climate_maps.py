"""EOF maps of a climate cube: python examples/climate_maps.py [PICTURE.png]

The cube is simulated, with a continent and three planted patterns, so the maps can be checked.
For your own, give es.fit its path and the names of its dimensions.
"""

import sys
import tempfile

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import eigenstream as es

MONTHS = 360


def simulated_cube():
    random = np.random.default_rng(0)
    coords = {"lat": np.arange(-89.5, 90), "lon": np.arange(0.5, 360)}
    lat, lon = np.meshgrid(*coords.values(), indexing="ij")

    def blob(at_lat, at_lon, height, length):
        return np.exp(-(((lat - at_lat) / height) ** 2) - ((lon - at_lon) / length) ** 2)

    seasons = 3 * np.sin(np.radians(lat))
    warm_tongue = 5 * blob(0, 230, 12, 45)
    seesaw = 4 * (blob(60, 320, 10, 30) - blob(30, 320, 10, 30))
    amplitudes = random.standard_normal((MONTHS, 3))
    amplitudes[:, 0] = np.cos(np.arange(MONTHS) * np.pi / 6)
    values = np.tensordot(amplitudes, [seasons, warm_tongue, seesaw], 1).astype("f4")
    values += 275 + 25 * np.cos(np.radians(lat)) + random.standard_normal(values.shape, "f4")
    values[:, blob(15, 70, 45, 45) > 0.5] = np.nan  # land
    return xr.Dataset({"sst": (("time", "lat", "lon"), values)}, coords)


def main(picture="climate_maps.png"):
    with tempfile.TemporaryDirectory() as store:
        chunks = {"sst": {"chunks": (MONTHS, 45, 90)}}
        simulated_cube().to_zarr(store, encoding=chunks, consolidated=False)
        model = es.fit(
            store,
            feature_dims=["lat", "lon"],
            missing="drop",
            column_weights="coslat",
            n_components=3,
        )
    print(model, "by the method", model.method)

    # Loadings are of the weighted cells. Taking the weight out gives kelvins again.
    maps = model.to_xarray()["loadings"]
    maps = maps / np.sqrt(np.cos(np.radians(maps.lat)))
    figure, panels = plt.subplots(1, 3, figsize=(12, 2.7), sharey=True, layout="constrained")
    colours = plt.get_cmap("RdBu_r").with_extremes(bad="0.6")
    for number, (panel, share) in enumerate(
        zip(panels, model.explained_variance_ratio, strict=True)
    ):
        image = maps[number].plot.imshow(
            ax=panel, cmap=colours, vmin=-5, vmax=5, add_colorbar=False
        )
        panel.set(
            title=f"EOF {number + 1}: {share:.0%} of the variance", xlabel="longitude", ylabel=""
        )
    panels[0].set_ylabel("latitude")
    figure.colorbar(image, label="K for one standard deviation")
    figure.savefig(picture, dpi=80)


if __name__ == "__main__":
    main(*sys.argv[1:2])
