"""Every visit to the cluster passes here, to be journalled and to notice lost hosts."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from fabricprobe.engine.journal import Journal
from fabricprobe.model.result import Check
from fabricprobe.model.steps import Cluster, Output, Step
from fabricprobe.reports.raw.journal import NAME as JOURNAL

Progress = Callable[[str, int, int], None]  # (what is running, steps done, steps in all)


class Visits:
    def __init__(
        self, cluster: Cluster, folder: Path | None = None, progress: Progress | None = None
    ):
        self.cluster = cluster
        self.lost: dict[str, str] = {}
        # Since the first answer, by the hosts' clocks: a simulator's are virtual.
        self.clock_s = 0.0
        self._first_seen: dict[str, float] = {}
        self._progress = progress or (lambda *_: None)
        self._folder, self._count = folder, 0
        self._journal: Journal | None = None

    def run(self, title: str, steps: Sequence[Step]) -> Iterator[Output]:
        if self._folder and not self._journal:  # not before, or a refused run would empty the last
            self._journal = Journal(self._folder / JOURNAL)
        number = self._count = self._count + 1
        self._progress(title, 0, len(steps))
        stride = len(steps) // 100 + 1
        for done, output in enumerate(self.cluster.run(steps), 1):
            if output.ending == "lost":
                self.lost.setdefault(output.step.host, output.stderr)
            elif output.clock_s:
                first = self._first_seen.setdefault(output.step.host, output.clock_s)
                self.clock_s = max(self.clock_s, output.clock_s - first)
            if self._journal:
                self._journal.add(title, number, output)
            if done % stride == 0 or done == len(steps):
                self._progress(title, done, len(steps))
            yield output

    def access(self) -> Check:
        check = Check("access")
        for host, reason in self.lost.items():
            check.skip(host, None, f"unreachable: {reason}")
        if self._journal and self._journal.trouble:
            check.left_out.append(self._journal.trouble)
        return check

    def close(self) -> None:
        self.cluster.close()
        if self._journal:
            self._journal.close()
