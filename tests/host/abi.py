"""Holds libcuda.so.1's declarations and exports against the CUDA toolkit's.

Usage: abi.py BUILD_DIR TOOLKIT_DIR C_COMPILER [unittest arguments]
"""

import re
import sys
import unittest
from collections import defaultdict
from pathlib import Path

from abi_probes import exports, run, values

BUILD, TOOLKIT, COMPILER = Path(sys.argv.pop(1)), Path(sys.argv.pop(1)), sys.argv.pop(1)
ROOT = Path(__file__).parents[2]
CLIENT = ROOT / "client_libcuda"
LIBRARY = BUILD / "lib/telewarp/libcuda.so.1"
OURS = ["-D_GNU_SOURCE", f"-I{ROOT}", f"-I{BUILD}"]
# With this macro, cuda.h declares every version of every function under its exported name.
THEIRS = ["-D__CUDA_API_VERSION_INTERNAL", f"-I{TOOLKIT}/include"]
SYMBOLS = re.findall(r"^\w*SYMBOL\((\w+), (\w*), (\d+)(?:, (\w+))?\)", (CLIENT / "symbols.def").read_text(), re.M)


class Abi(unittest.TestCase):
    maxDiff = None

    def test_constants_and_structures(self):
        text = run(COMPILER, "-E", "-dD", *OURS, CLIENT / "cuda_abi.h")
        types = set(re.findall(r"\} (CU\w+);", text)) | {"CUdevice", "CUdeviceptr"}
        expressions = sorted(set(re.findall(r"\b(?:CU_\w+|CUDA_ERROR_\w+)", text)))
        expressions += [f"{question}({name})" for name in sorted(types) for question in ("sizeof", "_Alignof")]
        for body, name in re.findall(r"^typedef (?:struct|union) \w+ \{$(.*?)^\} (CU\w+);", text, re.M | re.S):
            while "{" in body:
                body = re.sub(r"\{[^{}]*\}", "", body)
            expressions += [f"offsetof({name}, {field})" for field in re.findall(r"(\w+)(?:\[\w+\])*[,;]", body)]
        self.assertIn("offsetof(CUDA_MEMCPY3D, Depth)", expressions)
        self.assertIn("CUDA_ERROR_INVALID_PTX", expressions)
        self.assertEqual(values(COMPILER, OURS, [CLIENT / "cuda_abi.h"], expressions),
                         values(COMPILER, [f"-I{TOOLKIT}/include"], ["cuda.h"], expressions))

    def test_every_error_has_a_name(self):
        theirs = set(re.findall(r"^\s+CUDA_ERROR_(\w+)\s+= ", (TOOLKIT / "include/cuda.h").read_text(), re.M))
        self.assertEqual(set(re.findall(r"^RESULT\((\w+)", (CLIENT / "results.def").read_text(), re.M)), theirs)

    def test_prototypes(self):
        sources = [path for path in CLIENT.glob("*.c") if path.name != "symbols.c"]
        text = run(COMPILER, "-E", "-P", "-DTW_PER_THREAD", *OURS, *sources) + run(COMPILER, "-E", "-P", *OURS, *sources)
        calls = re.findall(r'"default"\)\)\) (CUresult cu\w+\([^;]*\);)', text)
        aliases = re.findall(r"__typeof__\(cu\w+\) cu\w+", text)
        self.assertGreater(len(set(calls)), 150)
        # C refuses a second declaration that differs from the first.
        source = "#include <cuda.h>\n" + "\n".join(calls) + "".join(f"\n{alias};" for alias in aliases if "Profiler" not in alias)
        run(COMPILER, "-fsyntax-only", "-w", *THEIRS, "-xc", "-", source=source)

    def test_versions(self):
        typedefs = "".join(path.read_text() for path in TOOLKIT.glob("include/cudaTypedefs.h"))
        theirs, ours = defaultdict(set), defaultdict(set)
        for name, version in re.findall(r"\*PFN_(\w+)_v(\d{4,5})\)", typedefs):
            theirs[name].add(version)
        for name, _, version, _ in SYMBOLS:
            ours[name].add(version)
        self.assertGreater(len(theirs), 400)
        self.assertEqual({name: ours[name] for name in theirs}, theirs)
        self.assertEqual(SYMBOLS, sorted(SYMBOLS, key=lambda row: (row[0], int(row[2]))))

    def test_exports_are_the_list_and_nothing_else(self):
        listed = {name + suffix + ending for name, suffix, _, twin in SYMBOLS for ending in ("", twin)}
        self.assertEqual(exports(LIBRARY).keys(), listed)
        self.assertEqual(LIBRARY.with_name("libcuda.so").resolve(), LIBRARY.resolve())

    def test_needs_only_the_c_library(self):
        needed = set(re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", LIBRARY)))
        self.assertEqual({name for name in needed if not re.match("ld-linux|lib(a|ub)san", name)}, {"libc.so.6"})


class Stub(unittest.TestCase):
    def test_exports_are_the_drivers(self):
        stub = next(TOOLKIT.glob("lib*/stubs/libcuda.so"), None)
        if not stub:
            self.skipTest("this toolkit has no link stub")
        self.assertEqual(exports(LIBRARY).keys(), exports(stub).keys())


unittest.main()
