"""Makes a pytest run outlive a GPU fault, and fails each test in which gpuguard found an error.

A checked copy leaves the CUDA context alive, but a real fault ends it for good. So the tests after
one are handed, one at a time, to a substitute: a fresh pytest process that sends their reports
back. The first process then logs them as its own, which is why one summary, one JUnit file and
xdist all go on working.

startup.py loads this text when pytest is imported, and calls `attach` for each run.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import ctypes
import os
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Generator
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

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

# What pytest-cov and `coverage run` can be told outside a configuration file.
COVERAGE_OPTIONS = ("branch", "concurrency", "context", "cover_pylib", "include", "omit", "source")

library = ctypes.CDLL(None)

# The test that a thread is running and its phase, which is None once all its reports are out.
steps: dict[int, tuple[pytest.Item, Any]] = {}


@contextlib.contextmanager
def step(item: pytest.Item, when: str | None) -> Generator[None, None, None]:
    """Around the suite's own code, which may never come back. See Rescue."""
    steps[threading.get_ident()] = item, when
    try:
        yield
    finally:
        if not steps.pop(threading.get_ident(), None):
            threading.Event().wait()  # another thread has taken the session over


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


def clear_error() -> None:
    """After a checked copy has stopped a wild access, every call fails though the context lives."""
    if not library.gpuguard_v1_clear_error():
        return
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        runtimes = {line[line.index("/") : -1] for line in maps if "/libcudart" in line}
    for path in runtimes:  # each remembers the last error that it saw
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(path, os.RTLD_NOLOAD).cudaGetLastError()


class Blame:
    """Fails the test that was running when an error was found, and no other."""

    def __init__(self) -> None:
        self.died = False

    @pytest.hookimpl
    def pytest_collection_finish(self) -> None:
        take_findings()  # no test is to blame for these
        clear_error()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        died_earlier = self.died
        if call.when == "teardown":  # pytest has dropped the name that gpuguard gives a finding
            os.environ["PYTEST_CURRENT_TEST"] = item.nodeid.replace("\0", "") + " (teardown)"
        findings = take_findings()
        clear_error()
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


class Places:
    """Tells tests apart by their order in their function. Parameters can differ in each process."""

    def __init__(self) -> None:
        self.of: dict[pytest.Item, tuple[str, int]] = {}
        self.counts: collections.Counter[str] = collections.Counter()

    @pytest.hookimpl
    def pytest_itemcollected(self, item: pytest.Item) -> None:
        function = f"{item.parent and item.parent.nodeid}::{getattr(item, 'originalname', '')}"
        self.of[item] = function, self.counts[function]
        self.counts[function] += 1


def running_coverage() -> Any:
    """The measurement that pytest-cov or `coverage run` is making, or None."""
    measurement = getattr(sys.modules.get("coverage"), "Coverage", None)
    return measurement and measurement.current()


def describe_coverage() -> tuple[Any, dict[str, Any]] | None:
    if not (ours := running_coverage()):
        return None
    options = {name: ours.get_option(f"run:{name}") for name in COVERAGE_OPTIONS}
    return ours.config.config_file or False, options


def start_coverage(file: Any, options: dict[str, Any]) -> Any:
    """In memory, so that the files stay the first process's."""
    ours = __import__("coverage").Coverage(data_file=None, config_file=file)
    for name, value in options.items():
        ours.set_option(f"run:{name}", value)
    ours.set_option("run:disable_warnings", ["module-not-imported", "no-data-collected"])
    ours.start()
    return ours


def add_coverage(dump: bytes | None) -> None:
    if dump and (ours := running_coverage()):
        theirs = sys.modules["coverage"].CoverageData(no_disk=True)
        theirs.loads(dump)
        ours.get_data().update(theirs)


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
            if config.pluginmanager.hasplugin("_cov"):
                arguments.insert(0, "--no-cov")
            worker = getattr(config, "workerinput", None)
            self.connection.send((arguments, folder, worker, describe_coverage()))
            self.connection.recv()  # it has collected the tests

    def run(self, item: pytest.Item, following: pytest.Item | None, places: Places) -> bool:
        """Logs the test's reports here. Returns whether the process can run another."""
        self.connection.send(
            [each and (each.nodeid, places.of.get(each)) for each in (item, following)]
        )
        config, session = item.config, item.session
        while True:
            kind, content = self.connection.recv()
            if kind == "done":
                usable, should_stop, should_fail = content
                session.shouldstop = session.shouldstop or should_stop
                session.shouldfail = session.shouldfail or should_fail
                return bool(usable)
            if kind == "exit":
                pytest.exit(*content)
            if kind == "interrupt":
                raise KeyboardInterrupt
            if kind == "missing":
                raise LookupError("did not collect this test, so the tests must vary between runs")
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
            if not item.nodeid.startswith(report.nodeid):
                report.sections.append(("Collected again after the GPU fault", report.nodeid))
            report.nodeid, report.location = item.nodeid, item.location
            item.ihook.pytest_runtest_logreport(report=report)

    def stop(self, seconds: float = EXIT_SECONDS) -> int:
        with self.connection, contextlib.suppress(OSError, EOFError):
            self.connection.send(None)
            while self.connection.poll(seconds):
                kind, content = self.connection.recv()
                if kind == "last":
                    add_coverage(content)
                    break
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        self.process.kill()
        return self.process.wait()


def log_failure(item: pytest.Item, reason: str) -> None:
    for when, outcome, text in (("call", "failed", reason), ("teardown", "passed", None)):
        keywords = dict.fromkeys(item.keywords, 1)
        arguments: Any = (item.nodeid, item.location, keywords, outcome, text, when)
        item.ihook.pytest_runtest_logreport(report=pytest.TestReport(*arguments))


def tear_down_fixtures(item: pytest.Item) -> None:
    """The next process sets them up again. Here they may well fail, on the dead context."""
    with step(item, None), contextlib.suppress(Exception, pytest.fail.Exception):
        item.session._setupstate.teardown_exact(None)


class Handover:
    """Runs in the first process or an xdist worker, and hands tests over once its context dies."""

    def __init__(self, start: Start, places: Places) -> None:
        self.start, self.places = start, places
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
            tear_down_fixtures(item)
            self.begin()

    def begin(self) -> None:
        self.handing_over = True
        self.faults_in_a_row = 1
        library.gpuguard_v1_note(
            b"A pytest process could not go on after a finding, so any later tests ran in a "
            b"fresh process."
        )

    def resume(self, item: pytest.Item) -> None:
        """Runs the tests after this one, in a loop of their own."""
        self.begin()
        session, every = item.session, item.session.items
        session.config.option.continue_on_collection_errors = True  # or it takes failures for such
        stopping = session.shouldfail or session.shouldstop
        session.items = [] if stopping else every[every.index(item) + 1 :]
        try:
            session.config.hook.pytest_runtestloop(session=session)
        finally:
            session.items = every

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

    def hand_over(
        self, substitute: Substitute, item: pytest.Item, following: pytest.Item | None
    ) -> bool:
        process = "gpuguard: the process that runs the tests after a GPU fault"
        try:
            return substitute.run(item, following, self.places)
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

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, Any, None]:
        """Before other plugins sum up, so that files which both processes write are this one's."""
        yield
        self.stop_substitute()


class Service:
    """Runs in a substitute: the tests that it is sent, with no output of its own."""

    def __init__(
        self, connection: Connection, folder: str | None, worker: Any, coverage: Any
    ) -> None:
        self.connection, self.folder, self.worker = connection, folder, worker
        self.coverage = coverage and start_coverage(*coverage)
        self.places = Places()
        self.last: pytest.Item | None = None
        self.items: dict[object, pytest.Item] = {}  # by name and by place

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        self.config = config
        quiet = {"numprocesses": 0, "dist": "no", "tx": [], "distload": False}
        quiet |= {"xmlpath": None, "log_file_mode": "a", "usepdb": False, "trace": False}
        vars(config.option).update(quiet, basetemp=self.folder)
        self.drop("_cov")
        if self.folder:
            os.makedirs(self.folder, exist_ok=True)
        if self.worker:
            config.workerinput, config.workeroutput = self.worker, {}
        yield

    def drop(self, *names: str) -> None:
        for plugin in filter(None, map(self.config.pluginmanager.get_plugin, names)):
            self.config.pluginmanager.unregister(plugin)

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

    def find(self, name: str, place: object) -> pytest.Item | None:
        """xdist adds a test's group to its name."""
        return next(filter(None, map(self.items.get, (name, name.rpartition("@")[0], place))), None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.items |= {item.nodeid: item for item in session.items}
        self.items |= {place: item for item, place in self.places.of.items()}
        # What --last-failed and its kin remember is for the first process to write.
        self.drop("lfplugin", "nfplugin", "stepwiseplugin")
        self.connection.send("ready")
        self.run_all()
        return True

    def run_all(self) -> None:
        with contextlib.suppress(EOFError, ConnectionError):
            while request := self.connection.recv():
                self.connection.send(self.run(*(each and self.find(*each) for each in request)))
            if self.coverage:
                self.coverage.stop()
            self.connection.send(("last", self.coverage and self.coverage.get_data().dumps()))

    def run(self, item: pytest.Item | None, following: pytest.Item | None) -> tuple[str, Any]:
        if not item:
            if self.last:
                tear_down_fixtures(self.last)
            return "missing", None
        self.last = item
        try:
            self.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        except pytest.exit.Exception as ending:
            return "exit", (ending.msg, ending.returncode)
        except KeyboardInterrupt:
            return "interrupt", None
        usable = not context_has_died()
        if not usable:
            tear_down_fixtures(item)
        return "done", (usable, item.session.shouldstop, item.session.shouldfail)

    def resume(self, item: pytest.Item) -> None:
        self.connection.send(("done", (False, False, False)))
        self.run_all()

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


class Rescue:
    """Saves the session from native code that answers a CUDA error with `exit` or `abort`.

    That call cannot return, so the rest of the session runs inside it.
    """

    def __init__(self, config: pytest.Config, resume: Callable[[pytest.Item], None]) -> None:
        self.resume = resume
        self.callback = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(self.take_over)
        library.gpuguard_v1_set_rescuer(self.callback)
        config.add_cleanup(lambda: library.gpuguard_v1_set_rescuer(None))

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, None]:
        with step(item, "setup"):
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        with step(item, "call"):
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, Any, None]:
        with step(item, "teardown"):
            yield

    def take_over(self, function: bytes) -> None:
        if not steps:
            return
        _, (item, when) = steps.popitem()
        if when:
            self.end_test(item, when, f"Native code called {function.decode()}().")
        tear_down_fixtures(item)
        self.end_session(item)

    @staticmethod
    def end_test(item: pytest.Item, when: Any, reason: str) -> None:
        from _pytest.runner import call_and_report

        library.fflush(None)
        capture: Any = item.config.pluginmanager.get_plugin("capturemanager")
        if capture:
            capture.deactivate_fixture()
            capture.suspend_global_capture()
            for name, text in zip(("stdout", "stderr"), capture.read_global_capture()):  # noqa: B905
                item.add_report_section(when, name, text)
        call = pytest.CallInfo.from_call(lambda: pytest.fail(reason, pytrace=False), when)
        report = item.ihook.pytest_runtest_makereport(item=item, call=call)
        item.ihook.pytest_runtest_logreport(report=report)
        # This stops the timers of plugins that limit a test's time.
        item.ihook.pytest_exception_interact(node=item, call=call, report=report)
        if when != "teardown":
            call_and_report(item, "teardown", nextitem=None)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    def end_session(self, item: pytest.Item) -> NoReturn:
        session, config = item.session, item.config
        status: int = pytest.ExitCode.TESTS_FAILED
        try:
            self.resume(item)
        except session.Failed:
            pass
        except (KeyboardInterrupt, pytest.exit.Exception) as ending:
            config.hook.pytest_keyboard_interrupt(excinfo=pytest.ExceptionInfo.from_current())
            chosen = getattr(ending, "returncode", None)
            status = pytest.ExitCode.INTERRUPTED if chosen is None else chosen
        os.chdir(session.startpath)
        session.exitstatus = status
        config.hook.pytest_sessionfinish(session=session, exitstatus=status)
        config._ensure_unconfigure()
        if measurement := running_coverage():
            measurement.stop()
            measurement.save()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(session.exitstatus)


service: Service | None = None
attached = False


def serve(descriptor: int) -> int:
    global service
    os.set_inheritable(descriptor, False)
    with Connection(descriptor) as connection:
        arguments, *settings = connection.recv()
        service = Service(connection, *settings)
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
    runner = service or Handover(Start(dict(os.environ), list(sys.path)), Places())
    config.pluginmanager.register(runner, "gpuguard-handover")
    config.pluginmanager.register(runner.places, "gpuguard-places")
    # xdist replaces a worker that ends, and its loop cannot be entered twice.
    if service or (Handover.can_repeat(config) and "PYTEST_XDIST_WORKER" not in os.environ):
        config.pluginmanager.register(Rescue(config, runner.resume), "gpuguard-rescue")
