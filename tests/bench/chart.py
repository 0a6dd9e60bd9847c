"""Draws speed ratios as bars on a logarithmic scale, in SVG."""

import math
from html import escape

LABELS, OCTAVE, LINE, TOP = 190, 56, 14, 34
OCTAVES = 4  # on each side of 1; longer bars are cut, and still show their figure


def draw(title: str, ratios: dict[str, float]) -> str:
    middle = LABELS + OCTAVES * OCTAVE
    width, height = middle + OCTAVES * OCTAVE + 50, TOP + LINE * len(ratios) + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{middle}" y="13" text-anchor="middle" font-weight="bold">{escape(title)}</text>',
    ]
    for octave in range(-OCTAVES, OCTAVES + 1):
        x, label = middle + octave * OCTAVE, f"{2**octave}" if octave >= 0 else f"1/{2**-octave}"
        parts.append(f'<path d="M{x} {TOP - 3}V{height - 6}" stroke="{"#ddd" if octave else "black"}"/>')
        parts.append(f'<text x="{x}" y="{TOP - 6}" text-anchor="middle">{label}</text>')
    for line, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: -item[1])):
        y = TOP + LINE * line
        length = round(OCTAVE * max(-OCTAVES, min(OCTAVES, math.log2(ratio))))
        colour = "#2b7bba" if ratio >= 1 else "#d9730d"
        parts.append(f'<text x="{LABELS - 8}" y="{y + 10}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<path d="M{middle} {y + 6}h{length}" stroke="{colour}" stroke-width="10"/>')
        parts.append(f'<text x="{middle + max(length, 0) + 4}" y="{y + 10}">{ratio:.2f}</text>')
    return "\n".join([*parts, "</svg>\n"])
