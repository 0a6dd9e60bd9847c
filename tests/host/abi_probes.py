"""What the tests that hold our declarations against NVIDIA's learn from the compiler and from nm."""

import subprocess
import tempfile


def run(*command, source=None):
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def exports(library):
    """Each defined symbol, with nm's letter for its kind."""
    rows = (line.split() for line in run("nm", "-D", "--defined-only", library).splitlines())
    return {row[-1]: row[-2] for row in rows}


def values(compiler, flags, headers, expressions):
    includes = "".join(f'#include "{header}"\n' for header in ("stddef.h", "stdio.h", *headers))
    lines = "".join(f'printf("%s = %lld\\n", "{text}", (long long)({text}));\n' for text in expressions)
    with tempfile.TemporaryDirectory() as folder:
        run(compiler, "-w", *flags, "-xc", "-", "-o", f"{folder}/values", source=f"{includes}int main(void) {{\n{lines}}}")
        return run(f"{folder}/values")
