"""Events a second as an SVG bar chart, in colours that suit both light and dark pages."""

from .figures import Figure, Row
from .report import number

NEEDS = ("publish", "read", "embedded")

WIDTH, LEFT, LONGEST, BAR, STEP = 720, 170, 470, 20, 28
TEXT, RIONI, LIMIT = "#768390", "#2f81f7", "#a8b1bb"
TITLE = "Events a second: the median, with the least and the most"


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{text}</text>'


def _bar(y: int, label: str, rate: Figure, colour: str, scale: float) -> list[str]:
    least, most, middle = LEFT + rate.min * scale, LEFT + rate.max * scale, y + BAR // 2
    size = f'width="{rate.median * scale:.1f}" height="{BAR}"'
    whisker = f"M{least:.1f} {middle - 5}v10m0 -5H{most:.1f}m0 -5v10"
    return [
        _text(LEFT - 10, middle + 5, label, ' text-anchor="end"'),
        f'<rect x="{LEFT}" y="{y}" {size} rx="2" fill="{colour}"/>',
        f'<path d="{whisker}" fill="none" stroke="#57606a" stroke-width="2"/>',
        _text(most + 8, middle + 5, number(rate.median)),
    ]


def draw(rows: list[Row]) -> str:
    rates = {row.name: row.spread for row in rows}
    groups = {
        "Publish, batches of 100": [
            ("Bare Kafka client", rates["publish"]["limit"], LIMIT),
            ("Rioni on Kafka", rates["publish"]["Rioni"], RIONI),
            ("Rioni, embedded log", rates["embedded"]["embedded"], RIONI),
        ],
        "Read, batches of 500": [
            ("Bare Kafka client", rates["read"]["limit"], LIMIT),
            ("Rioni on Kafka", rates["read"]["Rioni"], RIONI),
        ],
    }
    scale = LONGEST / max(rate.max for bars in groups.values() for _, rate, _ in bars)
    shapes, y = [f"<title>{TITLE}</title>", _text(LEFT, 20, TITLE)], 28
    for heading, bars in groups.items():
        shapes.append(_text(LEFT, y + 24, heading, ' font-weight="bold"'))
        y += 34
        for label, rate, colour in bars:
            shapes += _bar(y, label, rate, colour, scale)
            y += STEP
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {y}" '
        f'role="img" font-family="system-ui, sans-serif" font-size="14" fill="{TEXT}">'
    )
    return "\n  ".join([opening, *shapes]) + "\n</svg>\n"
