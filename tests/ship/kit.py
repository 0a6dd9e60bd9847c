"""What the quick tests in this folder share. Their first argument is the build folder."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from house import Lodger

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(sys.argv.pop(1)).resolve()
STATE = BUILD / "tests/state/ship"


def attempt(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, check=False, **options)


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


class Case(unittest.TestCase):
    def folder(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        return folder

    def install(self):
        prefix = self.folder() / "usr"
        run("cmake", "--install", BUILD, "--prefix", prefix)
        return prefix

    def start(self, *command, **options):
        process = self.enterContext(subprocess.Popen(list(map(str, command)), **options))
        self.addCleanup(process.terminate)
        return process

    def lodger_at(self, socket):
        lodger = Lodger(BUILD, [BUILD / "bin/telewarp", "run", "--no-jit-help", "--server", f"unix:{socket}"])
        self.addCleanup(lodger.close)
        return lodger

    def need(self, *programs, root=False):
        for program in programs:
            if attempt("sh", "-c", f"command -v {program}").returncode:
                self.skipTest(f"needs {program}")
        if root and os.geteuid():
            self.skipTest("needs root")
