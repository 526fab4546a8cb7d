"""The pictures in the docs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

OURS, OTHERS = "#0b7a5b", "#9aa3ab"
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "", "axes.spines.top": False, "axes.spines.right": False}


def _save(figure: Figure, path: Path) -> None:
    figure.savefig(path, metadata={"Date": None})


@rc_context(STYLE)
def curves(lines: Mapping[str, Sequence[tuple[float, float]]], x: str, y: str, path: Path) -> None:
    figure = Figure((6, 2.8), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": x, "ylabel": y})
    for (name, points), colour in zip(lines.items(), (OTHERS, OURS), strict=True):
        axes.plot(*zip(*points, strict=True), label=name, color=colour, linewidth=2)
    axes.legend(frameon=False)
    _save(figure, path)


@rc_context(STYLE)
def speeds(panels: Mapping[str, Mapping[str, float]], path: Path) -> None:
    """A panel of bars for each workload, with ours first."""
    figure = Figure((9.5, 2.5), layout="constrained")
    figure.supxlabel("thousands of samples a second, on two cores", fontsize=10)
    for axes, (name, bars) in zip(
        figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels.items(), strict=True
    ):
        drawn = axes.barh(list(bars), [x / 1e3 for x in bars.values()], color=[OURS] + [OTHERS] * (len(bars) - 1))
        axes.bar_label(drawn, fmt="{:,.0f}", padding=3)
        axes.set(title=name, xticks=[], xlim=(0, 1.35e-3 * max(bars.values())), ylim=(len(bars) - 0.4, -0.6))
        axes.spines.bottom.set_visible(False)
    _save(figure, path)
