"""kubematrix's plugin for pytest, which writes down each test's result, and for tox, which lets pytest find it."""

import json
import os
import re
import subprocess
from typing import Any, Dict, List, Optional

import pluggy

HERE = os.path.dirname(os.path.abspath(__file__))
with open(os.path.join(HERE, "settings.json"), encoding="utf-8") as file:
    SETTINGS = json.load(file)

pytest_hook = pluggy.HookimplMarker("pytest")
tox_hook = pluggy.HookimplMarker("tox")

NO_TESTS_COLLECTED = 5
USAGE_ERROR = 4
SEVERITY = [None, "skipped", "passed", "flaky", "failed"]
TEXT_LIMIT = 64 * 1024


@tox_hook(optionalhook=True)
def tox_before_run_commands(tox_env: Any) -> None:
    variables = tox_env.environment_variables
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [variables.get("PYTHONPATH"), HERE]))
    variables["PYTHONDONTWRITEBYTECODE"] = "1"


def name_of(node_id: str) -> str:
    """The class and the name that pytest's JUnit gives a test, with a slash between them."""
    path, bracket, parameters = node_id.partition("[")
    parts = path.split("::")
    parts[0] = re.sub(r"\.py$", "", parts[0]).replace("/", ".")
    return "/".join(filter(None, [".".join(parts[:-1]), parts[-1] + bracket + parameters]))


def shortened(text: str) -> str:
    if len(text) > TEXT_LIMIT:
        head = text[: TEXT_LIMIT // 2].rpartition("\n")[0]
        tail = text[-TEXT_LIMIT // 2 :].partition("\n")[2]
        text = head + "\n... left out ...\n" + tail
    return text.encode("utf-8", "replace").decode("utf-8")


def reason_of(report: Any) -> str:
    if report.skipped:
        return getattr(report, "wasxfail", None) or (report.longrepr[2] if isinstance(report.longrepr, tuple) else "")
    crash = getattr(report.longrepr, "reprcrash", None)
    return str((crash.message + "\n" if crash else "") + report.longreprtext)


class Test:
    def __init__(self) -> None:
        self.status: Optional[str] = None
        self.seconds = 0.0
        self.message = ""
        self.output = ""
        self.was_rerun = False
        self.subtests: List[str] = []

    def follow(self, report: Any) -> None:
        is_subtest = hasattr(report, "context")
        if is_subtest:
            self.subtests.append(report.outcome)
        else:
            self.seconds += getattr(report, "duration", 0.0)
            self.output = "\n".join(content for _, content in report.sections)
        if report.outcome == "rerun":
            self.was_rerun = True
        elif report.failed or (report.skipped and not is_subtest):
            self.status = max(self.status, report.outcome, key=SEVERITY.index)
            self.message += reason_of(report) + "\n"
        elif report.passed and report.when == "call" and not is_subtest:
            self.status = max(self.status, "flaky" if self.was_rerun else "passed", key=SEVERITY.index)
            if self.status == "passed" and set(self.subtests) == {"skipped"}:
                self.status, self.message = "skipped", "none of its subtests ran"


class Recorder:
    def __init__(self) -> None:
        self.tests: Dict[str, Test] = {}
        self.session: Any = None
        self.call: Dict[str, Any] = {}
        self.dir = os.getcwd()

    def begin(self) -> None:
        begun = subprocess.run(SETTINGS["begin"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        if begun.returncode != 0:
            import pytest

            raise pytest.UsageError(begun.stderr.decode("utf-8", "replace").strip())
        self.call = json.loads(begun.stdout.decode("utf-8"))
        os.environ.update(self.call["variables"])
        # Tests may replace `open` or `json.dumps`.
        self.events = open(self.call["events"], "a", buffering=1, encoding="utf-8")
        self.encode = json.JSONEncoder().encode

    def end(self, config: Any) -> None:
        if self.session:
            code = self.session.exitstatus
        else:
            # It has only answered a question such as --version, or else it could not start.
            only_answers = any(getattr(config.option, name, None) for name in ("help", "version", "markers"))
            code = 0 if only_answers else USAGE_ERROR
        paths = [getattr(config.option, name, None) for name in ("xmlpath", "htmlpath")]
        coverage = getattr(config.option, "cov_report", None)
        if isinstance(coverage, dict):
            paths += [path or {"html": "htmlcov"}.get(kind) for kind, path in coverage.items() if "term" not in kind]
        own_files = [os.path.join(self.dir, os.path.expandvars(str(path))) for path in paths if path]
        self.events.close()
        os.environ.pop("KUBEMATRIX_CALL", None)
        subprocess.run(SETTINGS["end"] + [self.call["folder"], str(int(code))] + own_files)

    def write(self, event: str, **fields: Any) -> None:
        self.events.write(self.encode(dict(fields, event=event)) + "\n")

    def write_ended(self, node_id: str, test: Test) -> None:
        self.write(
            "ended",
            name=shortened(name_of(node_id)),
            status=test.status or "skipped",
            seconds=test.seconds,
            message=shortened(test.message),
            output=shortened(test.output),
        )

    def pytest_sessionstart(self, session: Any) -> None:
        self.session = session

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            test = Test()
            test.follow(report)
            self.write_ended(report.nodeid or "collection", test)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.write("begun", name=shortened(name_of(nodeid)))

    def pytest_runtest_logreport(self, report: Any) -> None:
        test = self.tests.setdefault(report.nodeid, Test())
        test.follow(report)
        # A test that has crashed an xdist worker has no teardown.
        if report.when not in ("setup", "call") and (test.status or not test.was_rerun):
            self.write_ended(report.nodeid, self.tests.pop(report.nodeid))

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self.write("stopped", message=shortened(str(excinfo.value)))

    def pytest_sessionfinish(self, session: Any) -> None:
        # The wanted test may be another call's.
        if SETTINGS["wanted"] and session.exitstatus == NO_TESTS_COLLECTED:
            session.exitstatus = 0


@pytest_hook(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> None:
    """This comes before any conftest.py, which may read KUBECONFIG."""
    if "KUBEMATRIX_CALL" in os.environ:
        return
    recorder = Recorder()
    recorder.begin()
    early_config.pluginmanager.register(recorder, "kubematrix_recorder")
    # What an earlier run has cached must not choose this one's tests, as it would under --last-failed.
    getattr(early_config, "_inicache", {})["cache_dir"] = os.path.join(HERE, "cache")
    # Unlike a hook, this also runs when pytest cannot start.
    early_config.add_cleanup(lambda: recorder.end(early_config))


def pytest_collection_modifyitems(config: Any, items: List[Any]) -> None:
    is_ours = config.pluginmanager.has_plugin("kubematrix_recorder") or hasattr(config, "workerinput")
    if not SETTINGS["wanted"] or not is_ours:
        return
    names = {item: "/%s/" % name_of(item.nodeid) for item in items}
    chosen = {item for item in items for wanted in SETTINGS["wanted"] if "/%s/" % wanted in names[item]}
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]
