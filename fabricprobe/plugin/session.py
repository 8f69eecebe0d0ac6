"""Follows a pytest session, and makes the Result decide its reports and its exit status."""

import gc
import signal
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any

import pytest
from rich.console import Console

from fabricprobe.engine.acceptance import Acceptance
from fabricprobe.engine.acting import Actions
from fabricprobe.engine.folders import output_folder, remove_host_lists
from fabricprobe.engine.keeping import keep
from fabricprobe.engine.options import LEVELS, Options, Target, open_target
from fabricprobe.engine.visits import Progress
from fabricprobe.model.result import EXIT_STATUS, Check, Finding, Result, Suspect
from fabricprobe.reports import folder, terminal, words
from fabricprobe.reports.progress import LiveProgress

Start = Callable[[Target, str, Path, Progress], Acceptance]
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Session:
    __name__ = "fabricprobe-session"

    def __init__(
        self,
        options: Options,
        live: bool = False,
        actions: Actions | None = None,
        start: Start = Acceptance,
    ) -> None:
        # A run keeps millions of objects, which the default would walk again and again.
        gc.set_threshold(1_000_000, 1000)
        remove_host_lists(options.out)
        self._options, target = options, open_target(options)
        self.folder = output_folder(options)
        self.progress = LiveProgress(terminal.Screen(file=sys.stderr, quiet=not live))
        self.acceptance = start(target, options.pattern, self.folder, self.progress.update)
        self._actions = actions or Actions()
        self.result: Result | None = None
        self.refusal = ""  # why there is no result
        self._unfinished: dict[str, str] = {}
        self._left_out: list[str] = []
        self._skipped: dict[str, list[str]] = defaultdict(list)  # by reason

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            cause = report.longreprtext.strip().splitlines()[-1].removeprefix("E").strip()
            self.refusal = f"cannot load {report.nodeid}: {cause}"

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        def wanted(item: pytest.Item) -> bool:
            mark = item.get_closest_marker("commands")
            return not mark or self.acceptance.command in mark.args

        items[:] = filter(wanted, items)
        try:
            yield
        except pytest.UsageError as error:  # in -k or -m
            self.refusal = str(error)
            pytest.exit(self.refusal, 2)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        mark, level = item.get_closest_marker("level"), self.acceptance.target.level
        if mark and LEVELS.index(mark.args[0]) > LEVELS.index(level):
            pytest.skip(self.acceptance.why_not(mark.args[0]))

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._left_out += [f"{item.name}: not selected" for item in items]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._unfinished = {item.nodeid: item.name for item in session.items}
        marks = (mark for item in session.items for mark in item.iter_markers("ahead"))
        self.acceptance.ahead = [mark.args[0] for mark in marks]
        if not session.items:
            self.refusal = self.refusal or "the selection leaves no check to run"
        if not self.refusal:
            folder.clear(self.folder)
            for number in ENDING_SIGNALS:
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                    signal.signal(number, signal.default_int_handler)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "call" or call.excinfo:
            self._unfinished.pop(item.nodeid, None)
        if call.excinfo and not isinstance(call.excinfo.value, CheckFailed):
            self._note_own_test(item.name, report, call.excinfo)
        return report

    def _note_own_test(
        self, name: str, report: pytest.TestReport, error: pytest.ExceptionInfo[Any]
    ) -> None:
        """A site's failed assertion is a fault. A crash only leaves its check untested."""
        check = Check(name)
        message = str(error.value).strip().partition("\n")[0]
        if report.skipped:
            self._skipped[message].append(name)
            return
        if error.errisinstance((AssertionError, pytest.fail.Exception)):
            summary = f"{name} failed: {message}" if message else f"{name} failed."
            action = f"See {report.location[0]}."
            check.findings.append(
                Finding(name, "failed", "fault", summary, action, (Suspect("unknown"),))
            )
        else:
            frame = error.traceback[-1]
            where = f"{Path(frame.path).name}:{frame.lineno + 1}"
            check.skip(None, None, f"it crashed at {where}: {error.typename}: {message}")
        self.acceptance.checks[name] = check

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        gc.freeze()  # or pytest and Python each walk them all several times on the way out
        # A second Ctrl-C must not cost the results.
        handlers = {number: signal.signal(number, signal.SIG_IGN) for number in ENDING_SIGNALS}
        try:
            self.progress.stop()
            self.acceptance.close()
            if self.refusal:
                session.exitstatus = 2
            elif not session.config.getoption("collectonly"):
                session.exitstatus = EXIT_STATUS[self._finish(session).verdict]
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def _finish(self, session: pytest.Session) -> Result:
        if self._unfinished or session.exitstatus == pytest.ExitCode.INTERRUPTED:
            check = self.acceptance.checks["run"] = Check("run")
            left = ", ".join(self._unfinished.values()) or "its work"
            check.skip(None, None, f"it was interrupted before the end of {left}")
        skipped = [f"{', '.join(names)}: {reason}" for reason, names in self._skipped.items()]
        result = self.acceptance.result(self._left_out + skipped)
        self.result = keep(self.acceptance, result, self._options, self._actions, self.folder)
        try:
            folder.write(self.result, self.folder)
        except OSError as error:  # a disk that filled or turned read-only must not cost the run
            failed, self.folder = self.folder, Path(tempfile.mkdtemp(prefix="fabricprobe-"))
            note = f"cannot write to {failed}: {error.strerror}; the reports go to {self.folder}"
            print(note, file=sys.__stderr__)
            folder.write(self.result, self.folder)
        return self.result

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.result:
            console = Console()
            with console.capture() as captured:
                self.show(self.result, console)
            terminalreporter.write_sep("=", "fabricprobe")
            terminalreporter.write(captured.get())

    def show(self, result: Result, console: Console) -> None:
        terminal.show(result, console)
        rounds = words.count(result.timing.rounds, "round")
        closing = f"\n{rounds} in {result.timing.wall_s:g} s. Report: {self.folder / 'report.html'}"
        console.print(closing, markup=False, highlight=False, soft_wrap=True)


class CheckFailed(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    """Fails a test whose check is already in the result."""


def require(check: Check) -> None:
    """Fails the calling test unless the check passed. What went untested fails it too."""
    if not check.passed:
        raise CheckFailed("\n".join(words.details(check)[: terminal.MOST_LINES]), pytrace=False)
