"""A systolic run as SVG: the grid once for each cycle, with the sample that each cell works on."""

from collections.abc import Mapping, Sequence

from autodiff.show.picture import GREEN, GREY, RED, Destination, save

CELL, GAP, MARGIN, WIDTH = 24, 22, 86, 960  # pixels
MAX_FRAMES = 60  # of a longer run, the first and the last cycles are drawn: those between are all alike
ROWS = (("forward →", GREEN), ("← backward", RED), ("gradient", "#8250df"))


def _text(x: float, y: float, words: object, colour: str, anchor: str = "start", size: int = 11) -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}" text-anchor="{anchor}" font-size="{size}">{words}</text>'


def draw_wavefront(
    schedule: Sequence[Mapping[tuple[int, int], int]], columns: int, title: str, path: Destination
) -> str:
    cycles = list(range(len(schedule)))
    cycles = cycles if len(cycles) <= MAX_FRAMES else cycles[: MAX_FRAMES // 2] + cycles[-MAX_FRAMES // 2 :]
    across, down = max(columns, 2) * CELL + GAP, len(ROWS) * CELL + 2 * GAP
    per_line = min(max((WIDTH - MARGIN) // across, 1), len(cycles))
    parts = [_text(MARGIN, 22, f"{title}. Columns are layers; numbers are samples.", "black", size=13)]
    for frame, cycle in enumerate(cycles):
        left, top = MARGIN + frame % per_line * across, 60 + frame // per_line * down
        parts.append(_text(left, top - 6, f"cycle {cycle + 1}", GREY))
        for row, (name, colour) in enumerate(ROWS):
            y = top + row * CELL
            if not frame % per_line:
                parts.append(_text(left - 8, y + 15, name, colour, "end"))
            for column in range(columns):
                x, sample = left + column * CELL, schedule[cycle].get((row, column))
                fill = "#eaeef2" if sample is None else colour
                parts.append(f'<rect x="{x}" y="{y}" width="{CELL - 2}" height="{CELL - 2}" rx="3" fill="{fill}"/>')
                if sample is not None:
                    parts.append(_text(x + CELL / 2 - 1, y + 15, sample, "white", "middle", 11 if sample < 1000 else 8))
    size = f'width="{max(MARGIN + per_line * across, 640)}" height="{top + down - GAP}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="Helvetica, sans-serif">'
    return save("\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>"]), path)
