"""A bar chart in SVG, which follows the reader's light or dark theme."""

from __future__ import annotations

import statistics
from collections.abc import Collection
from html import escape

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW, _BAR = 720, 170, 70, 68, 28, 18

# It has its own background, since a page's theme need not be the browser's.
_STYLE = """
svg { --paper: #ffffff; --ink: #1f2328; --faint: #59636e; --ours: #2f7de1; --theirs: #afb8c1 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9198a1; --ours: #2f7de1; --theirs: #59636e }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink, #1f2328) }
.title { font-size: 16px; font-weight: 600 }
.note { fill: var(--faint, #59636e) }
.paper { fill: var(--paper, #ffffff) }
.ours { fill: var(--ours, #2f7de1) }
.theirs { fill: var(--theirs, #afb8c1) }
line { stroke: var(--ink, #1f2328) }
"""


def bars(title: str, note: str, samples: dict[str, list[float]], ours: Collection[str]) -> str:
    """A bar for each median, longest first, with a line over the range."""
    scale = (_WIDTH - _LEFT - _RIGHT) / max(map(max, samples.values()))
    height = _TOP + _ROW * len(samples) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}">',
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>",
        f'<rect class="paper" width="{_WIDTH}" height="{height}" rx="6"/>',
        f'<text class="title" x="16" y="28">{escape(title)}</text>',
        f'<text class="note" x="16" y="48">{escape(note)}</text>',
    ]
    for row, name in enumerate(sorted(samples, key=lambda name: -statistics.median(samples[name]))):
        median, top = statistics.median(samples[name]), _TOP + row * _ROW
        least, most = (_LEFT + scale * end(samples[name]) for end in (min, max))
        kind, middle = "ours" if name in ours else "theirs", top + _BAR // 2
        parts += (
            f'<text x="{_LEFT - 10}" y="{middle + 4}" text-anchor="end">{escape(name)}</text>',
            f'<rect class="{kind}" x="{_LEFT}" y="{top}" width="{scale * median:.1f}" height="{_BAR}"/>',
            f'<line x1="{least:.1f}" x2="{most:.1f}" y1="{middle}" y2="{middle}"/>',
            f'<text x="{most + 8:.1f}" y="{middle + 4}">{median:,.0f}</text>',
        )
    return "\n".join([*parts, "</svg>\n"])
