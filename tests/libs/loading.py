"""Under `telewarp run`, our libraries win however a program asks for NVIDIA's."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

DECOY = "long cublasLtGetVersion(void) { return 1; }"
LINKED = '#include <stdio.h>\nlong cublasLtGetVersion(void); int main(void) { printf("%ld", cublasLtGetVersion()); }'
OPENING = """#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv) {
    printf("%ld", ((long (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "cublasLtGetVersion"))());
}"""


class Loading(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def build(self, name, source, *options):
        subprocess.run(
            [os.environ["CC"], "-xc", "-", "-xnone", *options, "-o", self.folder / name],
            input=source,
            text=True,
            check=True,
        )
        return self.folder / name

    def decoy(self, name, version):
        script = self.folder / "versions"
        script.write_text(version + " { global: *; };")
        return self.build(name, DECOY, "-shared", f"-Wl,-soname,{name},--version-script,{script}")

    def major(self, *command, **variables):
        return int(subprocess.check_output(command, env=os.environ | variables)) // 10000

    def test_a_run_path(self):
        for name, major in ("libcublasLt.so.12", 12), ("libcublasLt.so.13", 13), ("libcublasLt-0a1b2c3d.so.12.4.5", 12):
            with self.subTest(name):
                decoy = self.decoy(name, f"libcublasLt.so.{major}")
                program = self.build("linked", LINKED, decoy, f"-Wl,--disable-new-dtags,-rpath,{self.folder}")
                self.assertEqual(self.major(program, LD_AUDIT=""), 0)
                self.assertEqual(self.major(program), major)
                self.assertEqual(self.major(program, LD_LIBRARY_PATH=str(self.folder)), major)

    def test_a_full_path(self):
        program = self.build("opening", OPENING)
        for name, major in {
            "libcublasLt.so.12": 12,
            "libcublasLt.so.13.1.0.3": 13,
            "libcublasLt.so": 13,
            "libcublasLt.so.11": 0,
            "libcublasLt.so.120": 0,
            "libcublasLtOther.so.12": 0,
            "mylibcublasLt.so.12": 0,
        }.items():
            with self.subTest(name):
                self.assertEqual(self.major(program, self.decoy(name, "any")), major)


if __name__ == "__main__":
    unittest.main()
