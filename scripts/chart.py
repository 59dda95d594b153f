"""The benchmark's ratios as an SVG bar chart: one row a net, one panel a job."""

import statistics
from html import escape

# A title and a subtitle, then the ratio of each net.
Panels = dict[tuple[str, str], dict[str, float]]

NAMES_WIDTH, PANEL_WIDTH, LONGEST_BAR, ROW, TOP = 130, 180, 130, 22, 54
MEAN = "geometric mean"


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def draw_panel(left: int, heading: tuple[str, str], ratios: dict[str, float], rows: list[str]) -> list[str]:
    scale = LONGEST_BAR / max(1, *ratios.values())
    parts = [text(left, 24, heading[0], 'font-weight="bold"'), text(left, 41, heading[1], 'fill="#666"')]
    for name, ratio in (ratios | {MEAN: statistics.geometric_mean(ratios.values())}).items():
        y = TOP + ROW * rows.index(name)
        colour = "#174a7c" if name == MEAN else "#5b9bd5"
        parts.append(f'<rect x="{left}" y="{y}" width="{ratio * scale:.1f}" height="16" fill="{colour}"/>')
        parts.append(text(left + max(ratio, 1) * scale + 5, y + 12, f"{ratio:.2f}"))
    parts.append(
        f'<path d="M{left + scale:.1f} {TOP - 4}v{ROW * len(rows) + 2}" stroke="#222" stroke-dasharray="3"/>'
    )
    return parts


def bar_chart(panels: Panels, caption: str) -> str:
    rows = [*dict.fromkeys(name for ratios in panels.values() for name in ratios), MEAN]
    width, bottom = max(NAMES_WIDTH + PANEL_WIDTH * len(panels), 640), TOP + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 52}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        *(
            text(NAMES_WIDTH - 10, TOP + ROW * i + 12, name, 'text-anchor="end"')
            for i, name in enumerate(rows)
        ),
    ]
    for i, (heading, ratios) in enumerate(panels.items()):
        parts += draw_panel(NAMES_WIDTH + PANEL_WIDTH * i, heading, ratios, rows)
    notes = ("Longer is better for nnc. The dashed line is the peer, at 1.", caption)
    parts += [text(12, bottom + 20 + 17 * i, note, 'fill="#666"') for i, note in enumerate(notes)]
    return "\n".join([*parts, "</svg>\n"])
