"""Makes a pytest run outlive a GPU fault, and fails each test in which gpuguard found an error.

A fault ends the process's CUDA context for good. So the tests after it are handed, one at a time,
to a substitute: a fresh pytest process that sends their reports back. The first process then logs
them as its own, which is why one summary, one JUnit file and xdist all go on working.

startup.py loads this text when pytest is imported, and calls `attach`.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Generator
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any

import pytest

# Where every test faults, starting a process for each would take hours and show nothing new.
FAULTS_IN_A_ROW_LIMIT = 20
EXIT_SECONDS = 60

# Nothing is imported from the current folder before sys.path is the first process's.
SUBSTITUTE_SCRIPT = """
import sys
descriptor, sys.path[:] = int(sys.argv[1]), sys.argv[2:]
import pytest
sys.exit(sys.modules["gpuguard_pytest"].serve(descriptor))
"""

library = ctypes.CDLL(None)


def context_has_died() -> bool:
    return bool(library.gpuguard_v1_context_died())


def take_findings() -> str:
    """Waits for the GPU, and returns the reports of new findings that are not suppressed."""
    if not library.gpuguard_v1_checkpoint():
        return ""
    with tempfile.TemporaryFile() as text:
        counted = library.gpuguard_v1_take_findings(text.fileno())
        text.seek(0)
        shown = text.read().decode(errors="replace").strip()
    return (shown or "gpuguard: found an error; see its report") if counted else ""


class Blame:
    """Fails the test that was running when an error was found, and no other."""

    def __init__(self) -> None:
        self.died = False

    @pytest.hookimpl
    def pytest_collection_finish(self) -> None:
        take_findings()  # no test is to blame for these

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        died_earlier = self.died
        if call.when == "teardown":  # pytest has dropped the name that gpuguard gives a finding
            os.environ["PYTEST_CURRENT_TEST"] = item.nodeid.replace("\0", "") + " (teardown)"
        findings = take_findings()
        if call.when == "teardown":
            del os.environ["PYTEST_CURRENT_TEST"]
        self.died = context_has_died()

        if findings and report.failed and hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("gpuguard", findings)
        elif findings:
            earlier = f"\n\n{report.longrepr}" if report.failed else ""
            report.outcome, report.longrepr = "failed", findings + earlier
            vars(report).pop("wasxfail", None)
        elif died_earlier and call.when == "teardown" and report.failed:
            report.sections.append(("Teardown after the GPU fault", report.longreprtext))
            report.outcome, report.longrepr = "passed", None


@dataclass
class Start:
    """How this pytest run began, before any test or conftest.py could change it."""

    environment: dict[str, str]
    path: list[str]


class Substitute:
    """The first process's handle on a fresh one."""

    def __init__(self, config: pytest.Config, start: Start, number: int) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", SUBSTITUTE_SCRIPT, str(theirs.fileno()), *start.path],
                cwd=config.invocation_params.dir,
                env=start.environment,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        # pytest empties its base folder at first use, so this one cannot be the same.
        base = config.option.basetemp
        folder = base and os.path.join(config.invocation_params.dir, base, f"substitute{number}")
        with contextlib.suppress(OSError, EOFError):  # the first test then fails, and says why
            arguments = [os.fspath(argument) for argument in config.invocation_params.args]
            self.connection.send((arguments, folder, getattr(config, "workerinput", None)))
            self.connection.recv()  # it has collected the tests

    def run(self, item: pytest.Item, following: pytest.Item | None) -> bool:
        """Logs the test's reports here. Returns whether the process can run another."""
        self.connection.send((item.nodeid, following and following.nodeid))
        config = item.config
        while True:
            kind, content = self.connection.recv()
            if kind == "done":
                return bool(content)
            if kind == "missing":
                raise LookupError("did not collect this test, so its name must vary between runs")
            if kind == "warning":
                category, text, file, line = content
                message = warnings.WarningMessage(text, type(category, (Warning,), {}), file, line)
                item.ihook.pytest_warning_recorded.call_historic(
                    kwargs={
                        "warning_message": message,
                        "when": "runtest",
                        "nodeid": item.nodeid,
                        "location": None,
                    }
                )
                continue
            report = config.hook.pytest_report_from_serializable(config=config, data=content)
            report.nodeid = item.nodeid
            item.ihook.pytest_runtest_logreport(report=report)

    def stop(self, seconds: float = EXIT_SECONDS) -> int:
        self.connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        self.process.kill()
        return self.process.wait()


def log_failure(item: pytest.Item, reason: str) -> None:
    for when, outcome, text in (("call", "failed", reason), ("teardown", "passed", None)):
        keywords = dict.fromkeys(item.keywords, 1)
        arguments: Any = (item.nodeid, item.location, keywords, outcome, text, when)
        item.ihook.pytest_runtest_logreport(report=pytest.TestReport(*arguments))


def tear_down_fixtures(session: pytest.Session) -> None:
    """The next process sets them up again. Here they may well fail, on the dead context."""
    with contextlib.suppress(Exception, pytest.fail.Exception):
        session._setupstate.teardown_exact(None)


class Handover:
    """Runs in the first process or an xdist worker, and hands tests over once its context dies."""

    def __init__(self, start: Start) -> None:
        self.start = start
        self.handing_over = False
        self.substitute: Substitute | None = None
        self.started = 0
        self.faults_in_a_row = 0

    @pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_runtest_protocol")
    def pytest_around_test(self, item: pytest.Item) -> Generator[None, Any, None]:
        """Outside other plugins' wrappers, so that a test's time limit spares the start-up."""
        if self.handing_over and not self.substitute:
            self.started += 1
            self.substitute = Substitute(item.config, self.start, self.started)
        # A context that died during collection would die in a substitute too.
        was_alive = not context_has_died()
        yield
        if was_alive and context_has_died() and self.can_repeat(item.config):
            self.handing_over = True
            self.faults_in_a_row = 1
            tear_down_fixtures(item.session)
            library.gpuguard_v1_note(
                b"A fault ended a pytest process's CUDA context, so any tests after it ran in a "
                b"fresh process."
            )

    @staticmethod
    def can_repeat(config: pytest.Config) -> bool:
        """Plugin objects that a script gave to pytest.main cannot be had in another process."""
        return not config.invocation_params.plugins

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        if not self.substitute:
            return None
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        usable = self.hand_over(self.substitute, item, nextitem)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        self.faults_in_a_row = 0 if usable else self.faults_in_a_row + 1
        if not usable:
            self.stop_substitute()
        if self.faults_in_a_row >= FAULTS_IN_A_ROW_LIMIT:
            item.session.shouldfail = (
                f"gpuguard: stopping after {FAULTS_IN_A_ROW_LIMIT} tests in a row "
                "that each ended their process or its CUDA context"
            )
        return True

    @staticmethod
    def hand_over(substitute: Substitute, item: pytest.Item, following: pytest.Item | None) -> bool:
        process = "gpuguard: the process that runs the tests after a GPU fault"
        try:
            return substitute.run(item, following)
        except LookupError as error:
            log_failure(item, f"{process} {error}")
            return True
        except (OSError, EOFError):
            log_failure(item, f"{process} ended with status {substitute.stop()}")
        except pytest.fail.Exception as error:  # from a plugin that limits a test's time
            substitute.stop(0)
            log_failure(item, str(error))
        return False

    def stop_substitute(self) -> None:
        if self.substitute:
            self.substitute.stop()
        self.substitute = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None, Any, None]:
        """First, so that whatever files both processes write end up as this one's."""
        self.stop_substitute()
        yield


class Service:
    """Runs in a substitute: the tests that it is sent, with no output of its own."""

    def __init__(self, connection: Connection, folder: str | None, worker: Any) -> None:
        self.connection, self.folder, self.worker = connection, folder, worker
        self.items: dict[str, pytest.Item] = {}

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        self.config = config
        quiet = {"numprocesses": 0, "dist": "no", "tx": [], "distload": False}
        quiet |= {"xmlpath": None, "log_file_mode": "a", "usepdb": False, "trace": False}
        vars(config.option).update(quiet, basetemp=self.folder)
        if self.folder:
            os.makedirs(self.folder, exist_ok=True)
        if self.worker:
            config.workerinput, config.workeroutput = self.worker, {}
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        """Other plugins count on there being a reporter, so it is replaced and not dropped."""
        manager = config.pluginmanager
        if reporter := manager.get_plugin("terminalreporter"):
            manager.unregister(reporter)
            nowhere = open(os.devnull, "w")  # noqa: SIM115
            config.add_cleanup(nowhere.close)
            manager.register(type(reporter)(config, nowhere), "terminalreporter")

    @pytest.hookimpl
    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.items[item.nodeid] = item

    def find(self, name: str | None) -> pytest.Item | None:
        """xdist adds a test's group to its name."""
        return self.items.get(name) or self.items.get(name.rpartition("@")[0]) if name else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.items |= {item.nodeid: item for item in session.items}
        # What --last-failed and its kin remember is for the first process to write.
        for name in ("lfplugin", "nfplugin", "stepwiseplugin"):
            if plugin := self.config.pluginmanager.get_plugin(name):
                self.config.pluginmanager.unregister(plugin)
        self.connection.send("ready")
        with contextlib.suppress(EOFError):
            while self.run_next(session):
                continue
        return True

    def run_next(self, session: pytest.Session) -> bool:
        item, following = map(self.find, self.connection.recv())
        if not item:
            tear_down_fixtures(session)
            self.connection.send(("missing", None))
            return True
        self.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        usable = not context_has_died()
        if not usable:
            tear_down_fixtures(session)
        self.connection.send(("done", usable))
        return usable

    @pytest.hookimpl
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data = self.config.hook.pytest_report_to_serializable(config=self.config, report=report)
        # Properties can be any object, and the other process may not be able to rebuild it.
        data["user_properties"] = [(name, str(value)) for name, value in report.user_properties]
        self.connection.send(("report", data))

    @pytest.hookimpl
    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest":
            warning = warning_message
            facts = warning.category.__name__, str(warning.message), warning.filename
            self.connection.send(("warning", (*facts, warning.lineno)))


service: Service | None = None
attached = False


def serve(descriptor: int) -> int:
    global service
    os.set_inheritable(descriptor, False)
    with Connection(descriptor) as connection:
        arguments, folder, worker = connection.recv()
        service = Service(connection, folder, worker)
        sys.argv[1:] = arguments
        return int(pytest.main(arguments))


def attach(config: pytest.Config) -> None:
    """A run inside a test, as plugins' own tests make, is left alone. So is `-p no:gpuguard`."""
    global attached
    if attached or config.pluginmanager.is_blocked("gpuguard"):
        return
    attached = True

    def detach() -> None:
        global attached
        attached = False

    config.add_cleanup(detach)
    config.pluginmanager.register(Blame(), "gpuguard")
    runner = service or Handover(Start(dict(os.environ), list(sys.path)))
    config.pluginmanager.register(runner, "gpuguard-handover")
