"""Usage: chart.py LOG. Draws the logged ratios that have a target above 1 as an SVG bar chart."""

import json
import math
import sys
from html import escape
from pathlib import Path

from harness import Row

LEFT, WIDTH, STEP = 350, 400, 20


def chart(rows: list[tuple[str, float, float]]) -> str:
    """Takes each case's name, ratio and target. The axis is logarithmic, and bars start at 1."""
    top = max(max(ratio, target) for _, ratio, target in rows)
    bottom = 50 + STEP * len(rows)

    def at(ratio: float) -> float:
        return round(LEFT + WIDTH * math.log(max(ratio, 1)) / math.log(top), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {LEFT + WIDTH + 60} {bottom + 25}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="24" font-size="14">Times as fast as the fastest peer.'
        " A black mark is the target.</text>",
    ]
    for tick in (t for t in (1, 2, 5, 10, 20, 50, 100) if t <= top):
        parts.append(f'<path d="M{at(tick)} 40V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{at(tick)}" y="{bottom + 15}" text-anchor="middle">{tick}</text>')
    for index, (name, ratio, target) in enumerate(rows):
        y = 55 + STEP * index
        colour = "#3b7ea1" if ratio >= target else "#d9933b"
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 4}" text-anchor="end">{escape(name)}</text>',
            f'<path d="M{LEFT} {y}H{at(ratio)}" stroke="{colour}" stroke-width="14"/>',
            f'<path d="M{at(target)} {y - 9}v18" stroke="black" stroke-width="2"/>',
            f'<text x="{at(max(ratio, target)) + 6}" y="{y + 4}">{ratio:.1f}</text>',
        ]
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    bars: list[tuple[str, float, float]] = []
    for line in Path(sys.argv[1]).read_text().splitlines():
        fields = json.loads(line)
        if fields.pop("topic").endswith("variations"):  # These compare pleach with itself.
            continue
        row = Row(**fields)
        if row.ratio and row.target and row.target > 1:
            name = f"aligning, {row.case}" if row.case.startswith("n = ") else row.case
            bars.append((name, row.ratio, row.target))
    if bars:
        print(chart(bars))


if __name__ == "__main__":
    main()
