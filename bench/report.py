"""The results, as a Markdown table and as a chart."""

from dataclasses import dataclass, field
from html import escape
from statistics import geometric_mean

from bench.measure import Figures
from bench.runtimes import REFERENCE, SARD
from bench.workload import Limits, Workload

_TITLES = {SARD: "Sard", REFERENCE: "ORT", "openvino": "OpenVINO"}


@dataclass
class Row:
    model: str
    workload: Workload
    # Only runtimes that gave the right answers have figures; the rest have a failure.
    figures: dict[str, Figures] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def ratio(self, peer: str) -> float | None:
        """The peer's time over Sard's."""
        if SARD not in self.figures or peer not in self.figures:
            return None
        return self.figures[peer].run_seconds / self.figures[SARD].run_seconds


def title(runtime: str) -> str:
    return _TITLES.get(runtime, runtime)


def table(rows: list[Row], peers: list[str], limits: Limits) -> str:
    header = ["Model", "Sard"]
    means = ["Geometric mean", ""]
    for peer in peers:
        ratios = [ratio for row in rows if (ratio := row.ratio(peer))]
        header += [title(peer), "Ratio"]
        means += ["", f"{geometric_mean(ratios):.2f}" if ratios else ""]
    header += ["Sard's share of limit", "Start: Sard", "ORT", "Peak: Sard", "ORT"]
    lines = [header, *(_cells(row, peers, limits) for row in rows), [*means, *[""] * 5]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    padded = [[line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def _cells(row: Row, peers: list[str], limits: Limits) -> list[str]:
    def run_time(runtime: str) -> str:
        if runtime in row.figures:
            return duration(row.figures[runtime].run_seconds)
        return "failed" if runtime in row.failures else ""

    cells = [row.model, run_time(SARD)]
    for peer in peers:
        cells += [run_time(peer), f"{ratio:.2f}" if (ratio := row.ratio(peer)) else ""]
    pair = [row.figures.get(SARD), row.figures.get(REFERENCE)]
    return [
        *cells,
        _share_of_limit(row, limits),
        *(duration(figures.start_seconds) if figures else "" for figures in pair),
        *(f"{figures.peak_bytes / 1e6:.0f} MB" if figures else "" for figures in pair),
    ]


def _share_of_limit(row: Row, limits: Limits) -> str:
    if SARD not in row.figures or not row.workload.operations:
        return ""
    least = row.workload.least_seconds(limits)
    bound = max(least, key=least.__getitem__)
    return f"{least[bound] / row.figures[SARD].run_seconds:.0%} {bound}"


def duration(seconds: float) -> str:
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-4 else (seconds * 1e6, "µs")
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:#.3g} {unit}"


def chart(rows: list[Row], caption: str) -> str:
    """An SVG bar chart of ONNX Runtime's time over Sard's."""
    ratios = {row.model: ratio for row in rows if (ratio := row.ratio(REFERENCE))}
    left, top, pitch, longest = 130, 56, 24, 440
    unit = longest / max([1, *ratios.values()])
    bottom = top + pitch * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{bottom + 28}" '
        'font-family="sans-serif" font-size="13" fill="#24292f">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="22" font-weight="bold">Speed of Sard over ONNX Runtime</text>',
        f'<text x="12" y="40" fill="#57606a">{escape(caption)}</text>',
    ]
    for i, (model, ratio) in enumerate(ratios.items()):
        y, width = top + pitch * i, ratio * unit
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{model}</text>',
            f'<rect x="{left}" y="{y}" width="{width:.1f}" height="18" fill="#b5482a"/>',
            f'<text x="{left + max(width, unit) + 6:.1f}" y="{y + 13}">{ratio:.2f}&#215;</text>',
        ]
    level = f"{left + unit:.1f}"
    parts += [
        f'<path d="M{level} {top - 4}V{bottom}" stroke="#24292f" stroke-dasharray="3"/>',
        f'<text x="{level}" y="{bottom + 16}" text-anchor="middle">ONNX Runtime</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)
