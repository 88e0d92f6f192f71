"""Time and peak memory of a Gaussian process on 100,000 rows, imports included."""

import resource
import time


def main() -> None:
    start = time.perf_counter()
    import numpy as np
    from gp import curve

    import bayeszoo as bz

    model = bz.models.gp_regression(*curve(100_000), approximation="hilbert")
    fit = bz.sample(model, random_seed=1, progressbar=False)
    fitted = time.perf_counter() - start
    grid = np.linspace(0, 10, 1000)
    f = bz.predict(model, fit, grid, random_seed=1)["f"]
    error = float(abs(f.mean(("chain", "draw")) - np.sin(grid) - 0.3 * np.sin(3 * grid)).max())
    # Linux counts kilobytes.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(bz.summary(fit)[["mean", "sd", "ess_bulk", "r_hat"]], bz.diagnose(fit), sep="\n")
    print(f"fitted after {fitted:.1f} s, predicted after {time.perf_counter() - start:.1f} s")
    print(f"compiling: {fit.posterior.attrs['compile_time']:.1f} s; peak memory: {peak:.2f} GB")
    print(f"largest error of the fitted curve: {error:.3f}")


if __name__ == "__main__":
    main()
