import re

import matplotlib.pyplot as plt
import numpy as np
import pytest

import bayeszoo as bz

pytestmark = pytest.mark.both_stacks

NAME = r"<b>cost</b> $\x_$"


def test_names_stay_text_in_pages_and_plots(ar1, rng, tmp_path):
    result = bz.compare({NAME: ar1(rng) + 1}, {NAME: ar1(rng)})
    page = result.to_html(tmp_path / "new" / "report.html").read_text(encoding="utf-8")
    for html in (page, result._repr_html_()):
        assert "<b>cost" not in html
        assert "&lt;b&gt;cost" in html
    assert NAME in str(result)
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"]
    assert not plt.get_fignums()
    figure = result.plot()
    figure.canvas.draw()  # Read as mathematics, the name would raise here.
    assert figure.axes[0].get_title() == NAME
    plt.close(figure)


@pytest.mark.parametrize(
    "candidate",
    [{}, {"x": np.zeros((4, 100))}, {"x": np.full((4, 100), np.nan)}, {"x": np.ones((1, 1))}],
    ids=["empty", "constant", "nan", "one draw"],
)
def test_an_inconclusive_result_is_still_shown(rng, tmp_path, candidate):
    result = bz.compare(candidate, {"x": rng.poisson(2, (4, 100))})
    page = result.to_html(tmp_path / "report.html").read_text(encoding="utf-8")
    for shown in (str(result), result._repr_html_(), page):
        assert result.reason[:20] in shown


def test_the_plot_leads_with_the_worst_of_many(rng):
    a, b = rng.normal(size=(2, 4, 500, 30))
    a[..., 17] *= 2
    figure = bz.compare({"x": a}, {"x": b}).plot()
    assert figure.axes[0].get_title() == "x[17]"
    assert len(figure.axes) == 9
    plt.close(figure)
