"""The table and the chart of a race."""

from __future__ import annotations

import math
import re
from html import escape
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

FAMILIES = {
    "reduce": "Reductions",
    "pooled": "PermutePooledEmbs",
    "elementwise": "Elementwise and Transpose",
    "sparse": "SparseLengthsSum",
    "nets": "Inference",
    "train": "Training",
    "overhead": "Overhead",
}
MARKED = re.compile(r"(?<=<!-- race -->\n)(.*)(?=<!-- end -->)", re.DOTALL)


class Row(NamedTuple):
    family: str
    name: str
    threads: int
    ms: float
    peer: str
    peer_ms: float

    @property
    def ratio(self) -> float:
        return self.peer_ms / self.ms


def count(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"


def tables(rows: list[Row]) -> str:
    threads = sorted({row.threads for row in rows})
    lines = [f"| Workloads | {' | '.join(map(count, threads))} | Worst row |"]
    lines.append("|---|" + "--:|" * (len(threads) + 1))
    for family, title in FAMILIES.items():
        if own := [row for row in rows if row.family == family]:
            means = [geometric_mean(r.ratio for r in own if r.threads == n) for n in threads]
            cells = [f"{ratio:.2f}" for ratio in (*means, min(row.ratio for row in own))]
            lines.append(f"| {title} | {' | '.join(cells)} |")
    if close := [row for row in rows if row.ratio < 1.1]:
        lines += ["", "| Ties and losses | Threads | Doppio, ms | Best peer, ms | Ratio |"]
        lines.append("|---|--:|--:|--:|--:|")
    for row in close:
        name, peer = f"{FAMILIES[row.family]}: {row.name}", f"{row.peer}, {row.peer_ms:.3g}"
        lines.append(f"| {name} | {row.threads} | {row.ms:.3g} | {peer} | {row.ratio:.2f} |")
    return "\n".join(lines)


def chart(rows: list[Row]) -> str:
    """A line for each workload, with a dot for each thread count on a logarithmic axis."""
    left, right, top, step = 250, 740, 62, 17
    ratios = [math.log2(row.ratio) for row in rows]
    low, high = math.floor(min(0, *ratios)), math.ceil(max(1, *ratios))
    threads = sorted({row.threads for row in rows})
    colours = {n: ("#0072b2", "#d55e00", "#009e73")[i % 3] for i, n in enumerate(threads)}

    def across(ratio: float) -> float:
        return left + (right - left) * (math.log2(ratio) - low) / (high - low)

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y + 4:.0f}" {style}>{escape(words)}</text>'

    def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
        return f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" stroke="{colour}"/>'

    def dot(x: float, y: float, n: int) -> str:
        return f'<circle cx="{x:.1f}" cy="{y:.0f}" r="4" fill="{colours[n]}" fill-opacity="0.85"/>'

    bold, grid, y = 'font-weight="bold"', [], top
    marks = [text(12, 18, "Doppio's speed over that of the fastest peer", bold)]
    for i, n in enumerate(threads):
        x = right - 90.0 * (len(threads) - i) + 20
        marks += [dot(x, 18, n), text(x + 9, 18, count(n))]
    for family, title in FAMILIES.items():
        own = [row for row in rows if row.family == family]
        if own:
            marks.append(text(12, y, title, bold))
        for name in dict.fromkeys(row.name for row in own):
            y += step
            grid.append(line(left, y, right, y, "#eee"))
            marks.append(text(24, y, name))
            marks += [dot(across(r.ratio), y, r.threads) for r in own if r.name == name]
        y += (step + 5) * bool(own)
    for ratio in (2.0**power for power in range(low, high + 1)):
        x = across(ratio)
        grid.append(line(x, top - 6, x, y - 10, "#333" if ratio == 1 else "#ccc"))
        marks += [text(x, at, f"{ratio:g}×", 'text-anchor="middle"') for at in (top - 16, y)]
    size = f'width="{right + 30}" height="{y + 16}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *grid, *marks, "</svg>\n"])


def publish(rows: list[Row], page: Path) -> None:
    """Replaces what the page has between its two marks, and writes the chart beside it."""
    before, _, after = MARKED.split(page.read_text())
    page.with_name("race.svg").write_text(chart(rows), encoding="utf-8")
    page.write_text(f"{before}\n![Each workload's ratio](race.svg)\n\n{tables(rows)}\n\n{after}")
