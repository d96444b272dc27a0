"""The policy's and the expert's distribution of each feature of the observation."""

from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from runner.errors import InputError

BINS = 24


@dataclass(frozen=True)
class Feature:
    name: str
    low: float  # the ends of the bins, in the environment's units
    high: float
    expert: list[float]  # the share of the states in each bin
    policy: list[float]
    gap: float  # the 1-Wasserstein distance between the two, in the expert distance's units


def read_features(path: Path) -> list[Feature]:
    """From a run's states.npz. A run without demonstrations has none."""
    if not path.exists():
        return []
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            keys = "names", "mean", "deviation"
            columns = *(arrays[key] for key in keys), arrays["states"].T, arrays["policy_states"].T
        return [_feature(*parts) for parts in zip(*columns, strict=True)]
    except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} cannot be read ({error}). Restore it from a copy.") from None


def _feature(
    name: str, mean: float, deviation: float, expert: np.ndarray, policy: np.ndarray
) -> Feature:
    """`expert` and `policy` are normalised values."""
    expert, policy = (side.astype(np.float32).astype(float) for side in (expert, policy))
    edges = np.histogram_bin_edges(np.concatenate([expert, policy]), BINS)
    shares = [(np.histogram(side, edges)[0] / len(side)).tolist() for side in (expert, policy)]
    # W₁ = ∫ |F⁻¹(q) − G⁻¹(q)| dq
    levels = (np.arange(1000) + 0.5) / 1000
    quantiles = [np.quantile(side, levels, method="inverted_cdf") for side in (expert, policy)]
    gap = float(np.abs(quantiles[0] - quantiles[1]).mean())
    low, high = float(mean) + float(deviation) * edges[[0, -1]]
    return Feature(str(name), float(low), float(high), shares[0], shares[1], gap)
