"""Measure each sampler beside its peers: `python benchmarks/run.py [--write] [row ...]`."""

import argparse
import json
import re
import statistics
import time
from pathlib import Path

import factors
import gp
import mixtures
import regression
import structured
import xarray as xr
from arviz_stats import ess
from systems import System, Workload
from threadpoolctl import threadpool_limits

import bayeszoo as bz

WORKLOADS = (
    regression.WORKLOADS
    | mixtures.WORKLOADS
    | gp.WORKLOADS
    | factors.WORKLOADS
    | structured.WORKLOADS
)
ROUNDS = 3
LEAST_SECONDS = 1.0
RESULTS = Path(__file__).with_name("results.json")
PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


def timed(
    workload: Workload, system: System, draws: int, seed: int
) -> tuple[xr.Dataset, float, int]:
    """A run of a second or more: its quantities, its lowest ESS a CPU second, and its length."""
    while True:
        posterior, seconds = system(draws, seed)
        if seconds >= LEAST_SECONDS:
            break
        draws = int(draws * min(10, 1.3 * LEAST_SECONDS / seconds))
    quantities = workload.quantities(posterior)
    lowest = min(float(values.min()) for values in ess(quantities, method="bulk").values())
    return quantities, lowest / seconds, draws


def measure(row: str, workload: Workload) -> dict[str, dict]:
    sampler, peers = workload.build()
    start = time.perf_counter()
    sampler(10, 0)
    first_call = time.perf_counter() - start

    # A short pilot spares the long runs of a peer that is far behind another.
    pilot = {
        n: timed(workload, peer, workload.peer_draws // 20, 0)[1]
        for n, peer in peers.items()
        if len(peers) > 1
    }
    for name, speed in pilot.items():
        print(f"  pilot of {name}: {speed:,.1f} ESS/s", flush=True)
    peers = {
        n: peer for n, peer in peers.items() if not pilot or pilot[n] > max(pilot.values()) / 2
    }
    ours = {row: sampler} | {name: v.wrap(sampler) for name, v in workload.variants.items()}
    systems = ours | peers
    lengths = dict.fromkeys(peers, workload.peer_draws) | dict.fromkeys(ours, 1000)
    speeds: dict[str, list[float]] = {name: [] for name in systems}
    kept: dict[str, list[xr.Dataset]] = {name: [] for name in systems}
    for seed in range(1, ROUNDS + 1):
        for name, system in systems.items():
            quantities, speed, lengths[name] = timed(workload, system, lengths[name], seed)
            speeds[name].append(speed)
            kept[name].append(quantities.isel(draw=slice(None, None, -(-lengths[name] // 10_000))))
            print(f"  {name}: {speed:,.1f} ESS/s from {lengths[name]:,} draws a chain", flush=True)

    best = max(peers, key=lambda name: statistics.median(speeds[name]))
    pooled = {
        name: xr.concat(kept[name], "chain", join="inner").drop_vars("chain", errors="ignore")
        for name in (*ours, best)
    }
    rows = {}
    for name in ours:
        comparison = bz.compare(pooled[name], pooled[best])
        print(f"  {name}, {comparison.verdict}: {comparison.reason}")
        ratios = [a / b for a, b in zip(speeds[name], speeds[best], strict=True)]
        rows[name] = {
            "ours": statistics.median(speeds[name]),
            "peer": best,
            "peers": {peer: statistics.median(speeds[peer]) for peer in peers},
            "ratio": statistics.median(ratios),
            "verdict": comparison.verdict,
            "first_call": first_call,
        }
    return rows


def rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def table(results: dict[str, dict]) -> str:
    lines = [
        "| Workload | bayeszoo, ESS/s | Best peer, ESS/s | Ratio | Floor, aim | Posteriors "
        "| First call |",
        "|---|--:|---|--:|--:|---|--:|",
    ]
    rows = [pair for n, w in WORKLOADS.items() for pair in [(n, w), *w.variants.items()]]
    for name, workload in rows:
        if row := results.get(name):
            ratio = f"{row['ratio']:,.0f}×" if row["verdict"] == "agree" else "not quoted"
            peer = row["peers"][row["peer"]]
            targets = ", ".join(f"{t:,g}×" for t in (workload.must_reach, workload.aim) if t)
            first_call = f"{row['first_call']:.0f} s" if row["first_call"] > 2 else "cached"
            lines.append(
                f"| {workload.title} | {rounded(row['ours'])} "
                f"| {row['peer']}: {rounded(peer)} | {ratio} "
                f"| {targets} | {row['verdict']} "
                f"| {first_call} |"
            )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(WORKLOADS)}; default: all")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(WORKLOADS):
        parser.error(f"no such row: {', '.join(unknown)}")

    results = {}
    with threadpool_limits(1):
        for name in arguments.rows or WORKLOADS:
            print(WORKLOADS[name].title, flush=True)
            results |= measure(name, WORKLOADS[name])
    print(table(results))
    if arguments.write:
        results = (json.loads(RESULTS.read_text()) if RESULTS.exists() else {}) | results
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
        page = PAGE.read_text(encoding="utf-8")
        page = re.sub(r"(?m)^\| Workload .*(\n\|.*)*", lambda _: table(results), page, count=1)
        PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
