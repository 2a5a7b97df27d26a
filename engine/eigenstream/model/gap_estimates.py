"""Estimating missing values under a model."""

import numpy as np

_WELL_CONDITIONED = 1e-6


def estimate_gaps(rows: np.ndarray, components: np.ndarray, eigenvalues: np.ndarray) -> None:
    """Replace each NaN in centred, scaled `rows` by its conditional mean given the rest.

    The model is probabilistic PCA (Tipping and Bishop): x = Wz + noise, where the noise has the
    mean left-out eigenvalue. With every component kept, that is the Gaussian conditional mean.
    """
    kept = len(components)
    noise = float(eigenvalues[kept:].mean()) if kept < len(eigenvalues) else 0.0
    factors = components.T * np.sqrt(np.maximum(eigenvalues[:kept] - noise, 0))
    is_invertible = (noise or eigenvalues[-1]) > _WELL_CONDITIONED * eigenvalues[0]
    noise_precision = 1 / noise if noise and is_invertible else 0.0
    gaps = np.isnan(rows)
    alike: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(gaps.any(axis=1)):
        alike.setdefault(np.packbits(gaps[row]).tobytes(), []).append(int(row))
    for members in alike.values():
        absent = gaps[members[0]]
        known = np.where(absent, 0, rows[members]).T
        if is_invertible and absent.sum() <= kept:
            # With few gaps, the precision matrix gives a system the size of the gaps.
            weighted = components[:, absent].T * (1 / eigenvalues[:kept] - noise_precision)
            system = weighted @ components[:, absent] + noise_precision * np.eye(absent.sum())
            estimates = np.linalg.solve(system, -weighted @ (components @ known))
        else:
            # Ridge regression as plain least squares, which stays sound when the noise is zero.
            design = np.vstack([factors[~absent], np.sqrt(noise) * np.eye(kept)])
            targets = np.vstack([known[~absent], np.zeros((kept, len(members)))])
            estimates = factors[absent] @ np.linalg.lstsq(design, targets)[0]
        rows[np.ix_(np.array(members), np.flatnonzero(absent))] = estimates.T
