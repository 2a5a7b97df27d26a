"""A photograph compressed and denoised: python examples/photograph.py [PICTURE.png]

The photograph is scikit-learn's sample china.jpg, by danielbuechele, under CC BY 2.0.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

import eigenstream as es

KEPT = (5, 20, 50)
PATCH = 8


def compressed(image):
    """Each line of pixels is a row: 427 rows of 1,920 columns."""
    rows = image.reshape(len(image), -1)
    model = es.fit(rows, n_components=max(KEPT))
    for kept in KEPT:
        stored = (kept * sum(rows.shape) + rows.shape[1]) / rows.size
        result = model.denoise(rows, n_components=kept).reshape(image.shape)
        yield f"{kept} components, {stored:.0%} of the numbers", result


def denoised(image):
    """Every 8 × 8 patch is a row. A pixel becomes the mean of its patches' reconstructions."""
    patches = np.lib.stride_tricks.sliding_window_view(image, (PATCH, PATCH), axis=(0, 1))
    model = es.fit(patches, feature_dims=[2, 3, 4], n_components=max(KEPT))
    for kept in KEPT:
        total, overlaps = np.zeros(image.shape), np.zeros(image.shape)
        for top, line in enumerate(patches):
            clean = model.denoise(line.reshape(len(line), -1), n_components=kept)
            clean = clean.reshape(line.shape).transpose(3, 2, 0, 1)
            for left, strip in enumerate(clean):
                total[top : top + PATCH, left : left + len(line)] += strip
                overlaps[top : top + PATCH, left : left + len(line)] += 1
        yield f"{kept} components of patches", total / overlaps


def main(picture="photograph.png"):
    image = load_sample_image("china.jpg") / 255
    noisy = image + np.random.default_rng(0).normal(0, 0.2, image.shape)
    shown = [("The photograph", image), *compressed(image), ("With noise", noisy), *denoised(noisy)]
    figure, panels = plt.subplots(2, 4, figsize=(13, 5.2), layout="constrained")
    for panel, (title, result) in zip(panels.flat, shown, strict=True):
        if result is not image:
            title += f"\nPSNR {-10 * np.log10(np.mean((result - image) ** 2)):.1f} dB"
        print(title.replace("\n", ": "))
        panel.imshow(result.clip(0, 1))
        panel.set_title(title, fontsize=10)
        panel.set_axis_off()
    figure.savefig(picture, dpi=80)


if __name__ == "__main__":
    main(*sys.argv[1:2])
