"""The files of a run."""

from pathlib import Path

from fabricprobe.model.result import Result
from fabricprobe.reports import data, junit, page

VIEWS = {"result.json": data.render, "junit.xml": junit.render, "report.html": page.render}


def clear(folder: Path) -> None:
    """An earlier run's pass must not stand beside the raw outputs of a run that was killed."""
    for name in VIEWS:
        (folder / name).unlink(missing_ok=True)


def write(result: Result, folder: Path) -> None:
    for name, render in VIEWS.items():
        partial = folder / f".{name}.partial"
        partial.write_text(render(result), encoding="utf-8")
        partial.replace(folder / name)
