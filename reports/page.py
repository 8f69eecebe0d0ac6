"""report.html: one file that needs no network and no script."""

from collections import defaultdict
from pathlib import Path

import jinja2

from fabricprobe.inventory.hosts import natural
from fabricprobe.model.result import PortRow, Result
from fabricprobe.reports import words


def render(result: Result) -> str:
    grid: dict[str, dict[str, PortRow]] = defaultdict(dict)
    for row in sorted(result.ports, key=lambda row: natural(row.node)):
        grid[row.node][row.rail] = row
    findings = result.findings
    marks = {(s.node, s.port): f.severity for f in reversed(findings) for s in f.suspects}
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    rails = list(dict.fromkeys(row.rail for row in result.ports))
    return environment.get_template("report.html.j2").render(
        result=result, findings=findings, words=words, grid=grid, rails=rails, marks=marks
    )
