"""Each folder includes only what the architecture allows."""

import re
import unittest
from pathlib import Path

from kit import SOURCE

# Besides itself.
MAY_USE = {
    "common": (),
    "proto": ("common/",),
    "translate": ("common/",),
    "scheduler": ("common/",),
    "server": ("common/", "proto/", "translate/", "scheduler/"),
    # The two headers only give the layout of data that kernels read.
    "client_libcuda": ("common/", "proto/", "translate/abi.h", "translate/texture.h"),
    # One header declares exports of libcuda.so.1, and the other the layout of a launch's parameter.
    "client_libs": ("common/", "client_libcuda/extras.h", "proto/fourier.h"),
    "cli": ("common/", "proto/", "translate/"),
}


class Layers(unittest.TestCase):
    def test_includes(self):
        breaches = []
        for folder, allowed in MAY_USE.items():
            files = [each for each in (SOURCE / folder).rglob("*") if each.suffix in (".c", ".h", ".cu", ".cuh", ".def")]
            self.assertTrue(files, folder)
            for file in files:
                for name in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', file.read_text(), re.MULTILINE):
                    is_ours = Path(name).parts[0] in (*MAY_USE, "tests", "..")
                    if is_ours and not name.startswith((f"{folder}/", *allowed)):
                        breaches.append(f"{file.relative_to(SOURCE)} includes {name}")
        self.assertEqual(breaches, [])


unittest.main()
