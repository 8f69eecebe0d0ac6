"""Live progress: a bar on a terminal, and a line for each visit anywhere else."""

from contextlib import suppress

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn


class LiveProgress:
    def __init__(self, console: Console) -> None:
        self._console = console
        columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        self._bar = Progress(
            *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._task = self._bar.add_task("")
        self._live = console.is_terminal and not console.quiet

    def update(self, title: str, done: int, total: int) -> None:
        with suppress(OSError):  # the terminal may have been closed
            if self._live:
                self._bar.start()
                self._bar.update(self._task, description=title, completed=done, total=total)
            elif total and not done:
                self._console.print(f"{title}...", markup=False, highlight=False)

    def stop(self) -> None:
        with suppress(OSError):
            if self._live:
                self._bar.stop()
