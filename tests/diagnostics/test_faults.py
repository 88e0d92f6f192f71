"""Every planted fault is caught, as the manual's table says, and every mended sampler passes."""

import os

import pytest

from faults import CELLS, CHECKS, FAMILIES, PAGE, verdict


def case(name, *values):
    group = pytest.mark.xdist_group(FAMILIES[name].build.__name__)
    return pytest.param(
        FAMILIES[name], *values, marks=[group, pytest.mark.slow], id=f"{name}-{values[0]}"
    )


every_fault = pytest.mark.parametrize(
    ("family", "fault"), [case(name, fault) for name, f in FAMILIES.items() for fault in f.faults]
)


@pytest.mark.grows
@every_fault
def test_the_fault_is_caught(family, fault):
    """SBC costs the most, so CI runs it on one fault, and where nothing else will do."""
    lines = PAGE.read_text(encoding="utf-8").splitlines()
    (line,) = (line for line in lines if line.startswith(f"| {fault} |"))
    stated = dict(zip(CHECKS, line.strip("| ").split(" | ")[1:], strict=True))
    is_needed = "**caught**" not in (stated["compare"], stated["geweke"])
    if not (is_needed or fault == "variance used for sd" or os.environ.get("BAYESZOO_LONG")):
        stated.pop("sbc")
    assert "**caught**" in stated.values()
    assert {check: CELLS[verdict(family, fault, check)] for check in stated} == stated


@pytest.mark.parametrize(
    ("family", "check"),
    [case(n, c) for n, f in FAMILIES.items() for c in CHECKS if f.initial or c != "geweke"],
)
def test_the_mended_sampler_passes(family, check, report_repeat):
    found = verdict(family, None, check)
    if found == "disagree":
        # One in a hundred is a false alarm, from either side. Fresh runs of both decide.
        report_repeat("The mended sampler was called wrong.")
        found = verdict(family, None, check, seed=2, size=4)
    assert found == "agree"
