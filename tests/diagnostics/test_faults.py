"""Every planted fault is caught, as the manual's table says, and every mended sampler passes."""

import pytest

from faults import CHECKS, FAMILIES, PAGE, row, verdict


def case(name, *values):
    group = pytest.mark.xdist_group(FAMILIES[name].build.__name__)
    return pytest.param(
        FAMILIES[name], *values, marks=[group, pytest.mark.slow], id=f"{name}-{values[0]}"
    )


@pytest.mark.parametrize(
    ("family", "fault"), [case(name, fault) for name, f in FAMILIES.items() for fault in f.faults]
)
def test_the_fault_is_caught(family, fault):
    measured = row(family, fault)
    assert "**caught**" in measured
    assert measured in PAGE.read_text(encoding="utf-8").splitlines()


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
