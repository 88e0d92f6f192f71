"""Measure speed, growth and waiting: `python benchmarks/run.py [--write] [part]`."""

import argparse
import json
from pathlib import Path

import resources
import speed
import waiting
from catalogue import HEADLINE, TABLES, WORKLOADS
from publish import publish
from threadpoolctl import threadpool_limits

RESULTS = Path(__file__).with_name("results.json")
EVERYTHING = (*TABLES, "resources", "waiting")


def measurements(part: str):
    """Yields (section, rows) as each is ready."""
    if part == "resources":
        for name, workload in HEADLINE.items():
            yield part, {name: resources.measure(workload)}
    elif part == "waiting":
        for title in waiting.MODELS:
            yield part, {title: waiting.measure(title)}
    else:
        for name in TABLES.get(part, [part]):
            print(WORKLOADS[name].title, flush=True)
            yield "speed", speed.measure(name, WORKLOADS[name])


def main() -> None:
    names = (*EVERYTHING, *WORKLOADS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(names)}; default: all")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(names):
        parser.error(f"no such part: {', '.join(unknown)}")

    results = json.loads(RESULTS.read_text())
    with threadpool_limits(1):
        for part in arguments.parts or EVERYTHING:
            for section, rows in measurements(part):
                print(json.dumps(rows), flush=True)
                results[section] |= rows
                if arguments.write:
                    RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    if arguments.write:
        publish(results)


if __name__ == "__main__":
    main()
