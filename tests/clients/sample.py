"""A pytest plug-in that runs another project's tests in a seeded random order, so that a run of any length
is a fair sample. Each result is a line of JSON in the file named by --sample, and a later run goes on from
there. A test that ends the process stays recorded as "crashed". A test's last line is its result.

Install requirements.txt, cffi, filecheck and ml_dtypes, and put a copy of this file on PYTHONPATH. Then, in a
checkout of CuPy v14.2.0 without its cupy, cupyx and cupy_backends folders:

    telewarp run -- python -m pytest -p sample --sample cupy.jsonl -m 'not slow and not multi_gpu' \\
        tests/cupy_tests/{binary,core,creation,indexing,logic,manipulation,math,sorting,statistics}_tests

numba-cuda's tests come in its wheel. They need one more plug-in, with a class-scoped fixture
initialize_from_pytest_config that sets request.cls._dump_failed_filechecks = False.

    telewarp run -- python -m pytest -p sample --sample numba.jsonl -o consider_namespace_packages=true \\
        --pyargs numba.cuda.tests.cudapy numba.cuda.tests.cudadrv
"""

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
