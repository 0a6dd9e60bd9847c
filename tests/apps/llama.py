"""Holds llama.cpp with the model on the device against llama.cpp on the CPU. LLAMA_MODEL names a GGUF file."""

import array
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

MODEL = os.environ.get("LLAMA_MODEL")
ON_DEVICE = os.environ.get("LLAMA_OPTIONS", "").split()
ON_CPU = ["--device", "none"]


def run(program, *options):
    command = [
        program,
        "-m",
        MODEL,
        "-p",
        "Monday, Tuesday, Wednesday",
        "-c",
        "256",
        "--no-warmup",
        *options,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise AssertionError(result.stderr[-2000:])
    return result


def complete(options):
    # Quantised sums round differently on each device, so a longer text would meet a close call.
    return run("llama-completion", "-n", "4", "--temp", "0", "-no-cnv", *options)


def logits(options):
    with tempfile.TemporaryDirectory() as folder:
        run("llama-debug", "--save-logits", "--logits-output-dir", folder, *options)
        return array.array(
            "f", Path(folder, f"llamacpp-{Path(MODEL).stem}.bin").read_bytes()
        )


class Generation(unittest.TestCase):
    def test_the_text_is_the_same(self):
        result = complete(ON_DEVICE)
        self.assertIn("CUDA0 model buffer", result.stderr)
        self.assertIn("Thursday, Friday", result.stdout)
        self.assertEqual(result.stdout, complete(ON_CPU).stdout)

    def test_the_logits_are_close(self):
        expected = logits(ON_CPU)
        errors = [x - y for x, y in zip(logits(ON_DEVICE), expected, strict=True)]
        self.assertLess(statistics.pstdev(errors), statistics.pstdev(expected) / 10)


if __name__ == "__main__":
    if not MODEL or not shutil.which("llama-completion"):
        print("skipped: needs llama-completion and LLAMA_MODEL")
        sys.exit(77)
    unittest.main()
