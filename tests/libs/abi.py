"""Holds the stand-ins' declarations and exports against NVIDIA's, where those are installed.

Usage: abi.py BUILD_DIR C_COMPILER FOLDER..., where the folders hold include/ and lib/.
"""

import re
import sys
import unittest
from pathlib import Path

from abi_probes import exports, run, values

BUILD, COMPILER, *FOLDERS = sys.argv[1:]
ROOT = Path(__file__).parents[2]
THEIRS = [f"-I{folder}/include" for folder in FOLDERS]


def signatures(text, prefix):
    """How each parameter is passed: as 32 bits or as 64."""

    def width(parameter):
        return (
            64
            if re.search(
                r"[*[]|long|64_t|size_t|[sS]tream(_t)? |Handle_t|Desc_t|Layout_t|Preference_t|Device_t", parameter
            )
            else 32
        )

    return {
        name: [width(each) for each in parameters.split(",") if each.strip() not in ("", "void")]
        for name, parameters in re.findall(rf"[\w)][ *]+({prefix}\w+)\s*\(([^()]*\w[ *]\w[^()]*)\)\s*;", text)
    }


class Checks:
    maxDiff = None

    def setUp(self):
        if not all(any(Path(folder, "include", name).exists() for folder in FOLDERS) for name in self.headers):
            self.skipTest(f"NVIDIA's {self.headers[0]} is not installed")
        includes = "".join(f"#include <{name}>\n" for name in self.headers)
        self.theirs = run(COMPILER, "-E", "-P", *THEIRS, "-xc", "-", source=includes)
        self.sources = ROOT / "client_libs" / self.folder

    def test_constants_and_structures(self):
        text = run(COMPILER, "-E", "-P", f"-I{ROOT}", self.sources / "abi.h")
        expressions = sorted(set(re.findall(r"\b(?:CU|NVML)[A-Z_]*_\w+", text)))
        for body, name in re.findall(r"typedef struct \w+ \{(.*?)\} ((?:cu|nvml)\w+);", text, re.S):
            expressions += [f"sizeof({name})"] + [
                f"offsetof({name}, {field})" for field in re.findall(r"(\w+)(?:\[\w+\])?[,;]", body)
            ]
        self.assertGreater(len(expressions), 10)
        self.assertEqual(
            values(COMPILER, [f"-I{ROOT}"], [self.sources / "abi.h"], expressions),
            values(COMPILER, THEIRS, self.headers, expressions),
        )

    def test_parameters(self):
        sources = [path for path in self.sources.glob("*.c") if "refusals" not in path.name]
        ours = signatures(run(COMPILER, "-E", "-P", f"-I{ROOT}", f"-DPREFIX={self.prefix}", *sources), self.prefix)
        theirs = signatures(self.theirs, self.prefix)
        shared = ours.keys() & theirs.keys()
        self.assertGreater(len(shared), 0.8 * len(ours))
        self.assertEqual({name: (ours[name], theirs[name]) for name in shared if ours[name] != theirs[name]}, {})

    def test_everything_declared_is_exported(self):
        inline = set(re.findall(r"static inline[^(]*?(\w+)\s*\(", self.theirs))
        for libraries in self.libraries:
            found = set()
            for name in libraries:
                symbols = exports(Path(BUILD, "lib/telewarp", name))
                for symbol in (each for each, kind in symbols.items() if kind in "TW"):
                    self.assertEqual(symbol.partition("@@")[2], "" if self.prefix == "nvml" else name)
                    found.add(symbol.partition("@")[0])
            self.assertEqual(signatures(self.theirs, self.prefix).keys() - inline - found, set())


class Blas(Checks, unittest.TestCase):
    folder, prefix, headers = "blas", "cublas", ["cublas_v2.h", "cublasLt.h", "cublasXt.h"]
    libraries = [[f"libcublas.so.{major}", f"libcublasLt.so.{major}"] for major in (12, 13)]


class Fft(Checks, unittest.TestCase):
    folder, prefix, headers, libraries = (
        "fft",
        "cufft",
        ["cufft.h", "cufftXt.h"],
        [["libcufft.so.11"], ["libcufft.so.12"]],
    )


class Nvml(Checks, unittest.TestCase):
    folder, prefix, headers, libraries = "nvml", "nvml", ["nvml.h"], [["libnvidia-ml.so.1"]]


unittest.main(argv=sys.argv[:1])
