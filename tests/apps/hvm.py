"""Holds HVM2's CUDA runtime against its runtime in Rust."""

import re
import shutil
import subprocess
import sys
import tempfile
import unittest

# The call for n makes two for n - 1, with 3x and x + 1, and adds what they give. The call for 0 gives x.
PROGRAM = """
@main = result & @tree ~ (14 (1 result))
@tree = (?(((x x) @fork) rest) rest)
@fork = ({n m} ({$([*3] x) $([+1] y)} sum))
  &! @tree ~ (n (x $([+] $(right sum))))
  &! @tree ~ (m (y right))
"""


def result_of(verb):
    with tempfile.NamedTemporaryFile("w", suffix=".hvm") as file:
        file.write(PROGRAM)
        file.flush()
        output = subprocess.check_output(["hvm", verb, file.name], text=True)
    return re.findall(r"^Result: (\d+)$", output, re.MULTILINE)


class Reduction(unittest.TestCase):
    def test_a_tree_that_all_threads_share(self):
        total = 1
        for depth in range(14):
            total = 4 * total + 2**depth
        expected = [str(total % 2**24)]
        self.assertEqual(result_of("run"), expected)
        self.assertEqual(result_of("run-cu"), expected)


if __name__ == "__main__":
    if not shutil.which("hvm"):
        print("skipped: needs hvm")
        sys.exit(77)
    unittest.main()
