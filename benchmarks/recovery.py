"""How well `dpmm` finds known groups, beside scikit-learn, and what 100,000 rows cost."""

import resource
import time
import warnings

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture

import bayeszoo as bz


def separated(rows: int, features: int) -> tuple[np.ndarray, np.ndarray]:
    """Four Gaussians of unequal shape and size, at the corners of a square of side 10."""
    rng = np.random.default_rng(features)
    labels = rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    X = rng.normal(size=(rows, features)) * rng.uniform(0.6, 1.4, (4, features))[labels]
    X[:, :2] += 10 * np.column_stack(np.divmod(labels, 2))
    return X @ np.linalg.qr(rng.normal(size=(features, features)))[0], labels


def ours(X: np.ndarray, seed: int) -> np.ndarray:
    model = bz.models.dpmm(X)
    return bz.clusters(model, bz.sample(model, random_seed=seed, progressbar=False))["labels"]


def theirs(X: np.ndarray, seed: int) -> np.ndarray:
    mixture = BayesianGaussianMixture(n_components=10, n_init=5, max_iter=1000, random_state=seed)
    return mixture.fit_predict((X - X.mean(axis=0)) / X.std(axis=0))


def score(method, X: np.ndarray, truth: np.ndarray) -> str:
    found = [method(X, seed) for seed in range(3)]
    index, count = sorted((adjusted_rand_score(truth, z), len(np.unique(z))) for z in found)[1]
    return f"{index:.2f} ({count})"


def main() -> None:
    warnings.simplefilter("ignore", bz.SamplingWarning)
    ours(separated(100, 5)[0], 0)  # Compiles.
    X, truth = separated(100_000, 5)
    start = time.perf_counter()
    index = adjusted_rand_score(truth, ours(X, 0))
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-9
    print(f"100,000 rows: {time.perf_counter() - start:.0f} s, {gigabytes:.1f} GB, {index:.3f}")

    data = {f"Four separated groups, 500 rows, p = {p}": separated(500, p) for p in (2, 10, 30)}
    for name in ("iris", "wine"):
        frame = bz.datasets.load(name)
        data[name] = frame.iloc[:, :-1].to_numpy(), frame.iloc[:, -1]
    print("| Data | `dpmm` | scikit-learn |\n|---|--:|--:|")
    for name, pair in data.items():
        print(f"| {name} | {score(ours, *pair)} | {score(theirs, *pair)} |", flush=True)


if __name__ == "__main__":
    main()
