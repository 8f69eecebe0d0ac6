"""result.json."""

import json
from dataclasses import asdict
from typing import Any

from fabricprobe.model.result import Result

SCHEMA = 1


def render(result: Result) -> str:
    data: dict[str, Any] = {
        "schema": SCHEMA,
        "verdict": result.verdict,
        "simulated": result.simulated,
        "findings": [{"id": finding.id, **asdict(finding)} for finding in result.findings],
        "untested": [asdict(gap) for gap in result.untested],
        "scope": {
            "checks": [check.name for check in result.checks],
            "left_out": result.all_left_out,
            "links": len(result.ports),
            "links_loaded": result.links_loaded,
        },
        "timing": asdict(result.timing),
        "checks": {check.name: check.verdict for check in result.checks},
        "run": result.run,
        "ports": [asdict(row) for row in result.ports],
    }
    if result.readings is not None:
        data["readings"] = result.readings
    return json.dumps(data, indent=1) + "\n"
