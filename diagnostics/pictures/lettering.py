"""The words on a picture: what its bands are, and whether it is of a prior or of a doubtful fit."""

import textwrap
from typing import Any

from ..figures import VERDICT_COLOURS, is_axes
from .parts import INK
from .scene import Scene

_POINTS = 8.5
_LETTER_WIDTH, _BOLD_LETTER_WIDTH = 0.56, 0.68  # As shares of the font's size.


def write_notes(target: Any, scene: Scene) -> None:
    """Under a figure. An Axes has them as its title, unless it has a title already."""
    if not scene.notes:
        return
    scene.note("Anything else pools the chains." * (bool(scene.apart) and scene.was_split))
    text = wrapped(" ".join(scene.notes), target, _POINTS)
    style = {"fontsize": _POINTS, "color": "0.3"}
    if not is_axes(target):
        target.supxlabel(text, **style)
    elif not target.get_title():
        target.set_title(text, **style)
    else:
        below = {"xycoords": target.xaxis.label, "textcoords": "offset points", "va": "top"}
        target.annotate(text, (0.5, 0), (0, -4), ha="center", **below, **style)


def write_mark(target: Any, scene: Scene, main: Any) -> None:
    """Say that the draws are of the prior, or that their chains disagree.

    It is the figure's title. Where there is one already, or no figure, it goes in the `main` Axes.
    """
    if scene.disagreement:
        ink, pooled = VERDICT_COLOURS["disagree"], ", and are pooled here" * (not scene.was_split)
        text = (
            f"The chains disagree (R-hat {scene.disagreement.r_hat:.3g}){pooled}. See bz.diagnose."
        )
    elif scene.is_prior:
        ink, text = INK, "Draws from the prior, before any fitting"
    else:
        return
    if is_axes(target) or target.get_suptitle():
        backing = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 2}
        place = {"transform": main.transAxes, "ha": "center", "va": "top", "zorder": 10}
        text = wrapped(text, main, 9, is_bold=True)
        main.text(0.5, 0.99, text, bbox=backing, size=9, color=ink, weight="bold", **place)
    else:
        text = wrapped(text, target, 11, is_bold=True)
        target.suptitle(text, size=11, color=ink, weight="bold")


def wrapped(text: str, place: Any, points: float, *, is_bold: bool = False) -> str:
    """The text in lines that fit an Axes or a figure, in a font of this size."""
    letter = points * (_BOLD_LETTER_WIDTH if is_bold else _LETTER_WIDTH)
    letters = 72 * place.bbox.width / place.figure.dpi / letter
    return textwrap.fill(text, max(int(letters), 30), break_on_hyphens=False)
