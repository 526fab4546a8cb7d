"""Line and bar charts as inline SVG and HTML. All text is escaped here."""

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

COLOURS = ("#2563eb", "#ea580c", "#16a34a", "#9333ea", "#dc2626", "#0891b2", "#ca8a04", "#db2777", "#64748b", "#65a30d")
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 440, 220, 52, 18, 8, 36
EARLY = 0.02  # of the steps


class Line(NamedTuple):
    label: str
    colour: int
    points: list[tuple[float, float | None]]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def swatch(index: int) -> str:
    return f'<i style="background:{colour(index)}"></i>'


def legend(labels: Sequence[str]) -> str:
    return "".join(f'<span class="key">{swatch(index)}{escape(label)}</span>' for index, label in enumerate(labels))


def figure(title: str, content: str, key: str = "") -> str:
    return f"<figure><figcaption><b>{escape(title)}</b>{key}</figcaption>{content}</figure>" if content else ""


def lines(series: Sequence[Line], marks: Sequence[float] = (), *, from_zero: bool = False) -> str:
    """Values against the step, with a dashed line at each mark. Values that span over 100-fold get a log scale."""
    drawn = [(line, [(x, y) for x, y in line.points if y is not None]) for line in series]
    if not (points := [point for _, own in drawn for point in own]):
        return ""
    last_step = max(1, *(x for x, _ in points), *marks)
    if not from_zero:  # the first steps' values are often so high that the rest would look flat
        ceiling = max((y for x, y in points if x >= EARLY * last_step), default=math.inf)
        drawn = [(line, [(x, y) for x, y in own if y <= ceiling]) for line, own in drawn]
        points = [point for _, own in drawn for point in own]
    low, high = min(y for _, y in points), max(y for _, y in points)
    logarithmic = not from_zero and low > 0 and high > 100 * low
    if logarithmic:
        first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
        stride = math.ceil((last - first) / 5)
        y_ticks = [float(f"1e{min(power, 308)}") for power in range(first, last + stride, stride)]
    else:
        y_ticks = _ticks(min(low, 0) if from_zero else low, high)
    scale = math.log10 if logarithmic else float

    def across(x: float) -> str:
        return f"{LEFT + (WIDTH - LEFT - RIGHT) * x / last_step:.1f}"

    def down(y: float) -> str:
        share = (scale(y) - scale(y_ticks[0])) / (scale(y_ticks[-1]) - scale(y_ticks[0]))
        return f"{HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * share:.1f}"

    parts = [f'<text x="{across(last_step / 2)}" y="{HEIGHT - 3}" text-anchor="middle">step</text>']
    for y in y_ticks:
        parts.append(f'<path class="grid" d="M{LEFT} {down(y)}H{WIDTH - RIGHT}"/>')
        parts.append(f'<text x="{LEFT - 6}" y="{down(y)}" dy="4" text-anchor="end">{_short(y)}</text>')
    for x in _ticks(0, last_step):
        if x <= last_step and x == int(x):
            parts.append(f'<text x="{across(x)}" y="{HEIGHT - BOTTOM + 16}" text-anchor="middle">{_short(x)}</text>')
    parts += [
        f'<path class="mark" d="M{across(x)} {TOP}V{HEIGHT - BOTTOM}"><title>restart</title></path>' for x in marks
    ]
    for line, own in reversed(drawn):  # the first on top
        if own:
            path = "L".join(f"{across(x)} {down(y)}" for x, y in own)
            style = f'stroke="{colour(line.colour)}" stroke-width="{1.6 if len(own) > 1 else 6}"'
            parts.append(f'<path class="line" {style} d="M{path}h0"><title>{escape(line.label)}</title></path>')
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img">{"".join(parts)}</svg>'


def bars(rows: Sequence[tuple[str, Sequence[float], str]]) -> str:
    """For each label, a bar of stacked parts and a remark. The longest bar fills the width."""
    longest = max((sum(parts) for _, parts, _ in rows), default=0)
    if not longest:
        return ""
    cells = []
    for label, parts, remark in rows:
        stack = "".join(
            f'<i style="width:{100 * part / longest:.2f}%;background:{colour(index)}" title="{part:.4g}"></i>'
            for index, part in enumerate(parts)
        )
        cells.append(f"<span>{escape(label)}</span><div>{stack}</div><span>{escape(remark)}</span>")
    return f'<div class="bars">{"".join(cells)}</div>'


def _ticks(low: float, high: float) -> list[float]:
    """About five round numbers that enclose the range."""
    span = max(high - low, 1e-3 * max(abs(low), abs(high)))
    span = span if span > 1e-300 else 1.0
    unit = 10.0 ** math.floor(math.log10(span / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor * 5 >= span)
    first = math.floor(low / step)
    return [index * step for index in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _short(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / size:.5g}{suffix}"
    return f"{value:.5g}"
