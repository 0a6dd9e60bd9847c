"""A pytest plug-in that runs another project's tests in a seeded random order, so that a run of any length
is a fair sample. Each result is a line of JSON in the file named by --sample, and a later run goes on from
there. A test that ends the process stays recorded as "crashed"."""

import hashlib
import json
from pathlib import Path



class Sample:
    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()

    def record(self, test, outcome, cause=""):
        with self.path.open("a") as file:
            print(json.dumps({"test": test, "outcome": outcome, "cause": cause}), file=file)

    def pytest_collection_modifyitems(self, items):
        done = {json.loads(line)["test"] for line in self.path.read_text().splitlines()}
        items[:] = [item for item in items if item.nodeid not in done]
        items.sort(key=lambda item: hashlib.sha256(item.nodeid.encode()).digest())

    def pytest_runtest_logstart(self, nodeid):
        self.record(nodeid, "crashed")
        self.failed = False

    def pytest_runtest_logreport(self, report):
        if not self.failed and (report.when == "call" or not report.passed):
            self.failed = report.failed
            self.record(report.nodeid, report.outcome, report.longreprtext[-3000:] + report.capstderr[-1000:])


def pytest_addoption(parser):
    parser.addoption("--sample", metavar="FILE", required=True)


def pytest_configure(config):
    config.pluginmanager.register(Sample(config.getoption("sample")))
