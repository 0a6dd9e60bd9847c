"""An installed tree, the packages, the units, and the CDI spec under an OCI runtime."""

import gzip
import json
import os
import re
import shutil
import unittest
from pathlib import Path

from house import House, eventually
from kit import BUILD, SOURCE, STATE, Case, attempt, run

EXAMPLE = BUILD / "tests/ship/saxpy"
RIGHT = r"(\d+) of \1 results are right"


def files_in(folder):
    return {each.relative_to(folder) for each in folder.rglob("*") if not each.is_dir()}


def binaries_in(folder):
    return [folder / each for each in files_in(folder) if (folder / each).read_bytes()[:4] == b"\x7fELF"]


class Installed(Case):
    def test_a_moved_tree_works(self):
        prefix = self.install().rename(self.folder() / "some where")
        self.assertLessEqual(files_in(BUILD / "lib/telewarp"), files_in(prefix / "lib/telewarp"))
        self.assertEqual({each.name for each in (prefix / "lib").iterdir()}, {"telewarp", "systemd", "sysusers.d"})
        for binary in binaries_in(prefix):
            self.assertNotRegex(run("ldd", binary), f"not found|{re.escape(str(BUILD))}/", binary)
        self.assertRegex(run(prefix / "bin/telewarp", "run", EXAMPLE), RIGHT)

        log = self.folder() / "log"
        with open(log, "w") as output:
            self.start(prefix / "bin/telewarpd", "--socket", log.with_name("socket"), "--state-dir", log.parent,
                       "--listen", "127.0.0.1:0", "--backend", "opencl", stderr=output)
        eventually(lambda: "listening on unix" in log.read_text())
        url = run(prefix / "bin/telewarp", "token", "add", "ann", "--state-dir", log.parent).strip()
        self.assertRegex(run(prefix / "bin/telewarp", "run", "--server", url, EXAMPLE), RIGHT)

    def test_man_pages_and_completion_have_all_of_help(self):
        prefix = self.install()

        def complete(*words):
            script = ('source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _telewarp "$1"; echo "${COMPREPLY[@]}"')
            return run("bash", "-c", script, prefix / "share/bash-completion/completions" / words[0],
                       prefix / "bin" / words[0], *words[1:]).split()

        verbs = complete("telewarp", "")
        self.assertEqual(set(verbs), set(re.findall(r'{"(\w+)", tw_verb_', (SOURCE / "cli/main.c").read_text())))
        for command in [["telewarpd"], *(["telewarp", verb] for verb in verbs)]:
            usage = run(prefix / "bin" / command[0], *command[1:], "--help")
            (page,) = (prefix / "share/man").glob(f"*/{'-'.join(command)}.?.gz")
            text = gzip.decompress(page.read_bytes()).decode().replace("\\-", "-")
            options = re.findall(r"^  (--[\w-]+)", usage, re.MULTILINE)
            self.assertEqual(complete(*command, "--"), ["--help", *options])
            for wanted in [*options, ".SH EXAMPLES"]:
                self.assertIn(wanted, text, command)
        self.assertEqual(complete("telewarp", "token", ""), ["add", "show", "revoke", "list"])
        self.assertEqual(complete("telewarp", "run", "--backend", "v"), ["vulkan"])
        self.assertEqual(complete("telewarp", "run", "--", "app", "--"), [])


class Packages(Case):
    def test_packages(self):
        self.need("dpkg-shlibdeps", "file")
        folder = self.folder()
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
        (client,), (server,), (tarball,) = map(folder.glob, ("*-client_*.deb", "*-server_*.deb", "*.tar.gz"))
        run("dpkg", "--extract", client, folder / "client")
        run("dpkg", "--extract", server, folder / "server")
        run("tar", "-xf", tarball, "-C", folder)
        unpacked = folder / tarball.name.removesuffix(".tar.gz")

        clients, servers = files_in(folder / "client/usr"), files_in(folder / "server/usr")
        self.assertEqual(clients, files_in(unpacked))
        self.assertEqual(clients ^ servers, files_in(self.install()))
        self.assertEqual({f"/etc/{each}" for each in files_in(folder / "server/etc")},
                         set(run("dpkg", "--info", server, "conffiles").split()))
        self.assertNotRegex(run("dpkg", "--field", client, "Depends").lower(), "vulkan|opencl|cuda|nvidia|jansson")
        self.assertIn("libvulkan1", run("dpkg", "--field", server, "Depends"))
        self.check_glibc(unpacked)

        house = self.enterContext(House(BUILD, "--backend", "opencl", state=STATE))
        self.assertRegex(run(unpacked / "bin/telewarp", "run", "--server", house.url, EXAMPLE), RIGHT)
        shutil.copy(folder / "server/etc/telewarp/telewarp.ini", house.config)
        run(*house.command("reload"))

    def check_glibc(self, client):
        versions = re.findall(r"GLIBC_2\.(\d+)", run("objdump", "-p", *binaries_in(client)))
        stated = re.search(r"glibc 2\.(\d+) or later", (SOURCE / "docs/install.md").read_text())[1]
        # The page speaks of a build on Debian 12.
        if os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.36":
            self.assertEqual(max(map(int, versions)), int(stated))
        needed = set(re.findall(r"NEEDED +(\S+)", run("objdump", "-p", client / "lib/telewarp/libcuda.so.1")))
        self.assertLessEqual({each for each in needed if not each.startswith("ld-")}, {"libc.so.6", "libm.so.6"})


class Units(Case):
    def test_units(self):
        # Where systemd does not run, systemd-analyze makes its folder.
        self.need("systemd-analyze", "systemd-sysusers", root=not Path("/run/systemd").exists())
        prefix = self.install()
        root = prefix.parent
        units = prefix / "lib/systemd/system"
        for name in ("sysinit.target", "sockets.target", "basic.target"):
            (units / name).write_text("[Unit]\nDefaultDependencies=no\n")
        (root / "bin").mkdir()
        shutil.copy("/bin/sh", root / "bin")
        done = attempt("systemd-analyze", "verify", "--man=no", f"--root={root}", "telewarp.service", "telewarp.socket")
        self.assertEqual((done.returncode, done.stdout + done.stderr), (0, ""))
        run("systemd-analyze", "security", "--offline=yes", "--threshold=25", units / "telewarp.service")
        (root / "etc").mkdir()
        self.assertIn("Creating user 'telewarp'", attempt("systemd-sysusers", "--dry-run", f"--root={root}").stderr)


class Container(Case):
    def bare_root(self, program):
        """The program and the C library, with no shell, driver or device node."""
        root = self.folder()
        shutil.copy(program, root / "app")
        for library in re.findall(r"(/\S+) \(", run("ldd", program, BUILD / "lib/telewarp/libnvidia-ml.so.1")):
            if "telewarp" not in library:
                (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(library, root / library[1:])
        return root

    def contain(self, root, spec, command, has_variables=True):
        edits = [spec["containerEdits"], spec["devices"][0]["containerEdits"]]
        mounts = [{"source": each["hostPath"], "destination": each["containerPath"], "options": each["options"]}
                  for edit in edits for each in edit["mounts"]]
        bundle = self.folder()
        (bundle / "config.json").write_text(json.dumps({
            "ociVersion": "1.0.0",
            "root": {"path": str(root), "readonly": True},
            "process": {"args": [command], "cwd": "/", "user": {"uid": 61010, "gid": 61010}, "noNewPrivileges": True,
                        "env": ["LD_LIBRARY_PATH=/own", *(each for edit in edits for each in edit["env"] if has_variables)]},
            "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                       {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}, *mounts],
            "linux": {"namespaces": [{"type": each} for each in ("pid", "mount", "network", "ipc", "uts")]},
        }))
        return run("runc", "--root", bundle / "state", "run", "--bundle", bundle, f"telewarp-test-{os.getpid()}")

    def test_a_cuda_program_in_a_bare_root(self):
        self.need("runc", root=True)
        if attempt("unshare", "--mount", "--pid", "--net", "--fork", "true").returncode:
            self.skipTest("needs to make namespaces")
        prefix = self.install()
        house = self.enterContext(House(BUILD, "--backend", "opencl", state=STATE, ann="socket = yes\nmemory = 777M"))
        file = house.folder / "cdi/telewarp.json"
        run(prefix / "bin/telewarp", "cdi", "--socket", house.folder / "socket", "--output", file)
        spec = json.loads(file.read_text())
        self.assertNotRegex(json.dumps(spec), '"(LD_LIBRARY_)?PATH=|deviceNodes')
        root = self.bare_root(Path(os.environ["CUDA_PROGRAM"]))
        self.contain(root, spec, "/app")
        self.assertIn("opened on opencl0", house.log().partition("of ann:")[2])
        for has_variables in (True, False):
            self.assertIn("777", self.contain(root, spec, "/usr/bin/nvidia-smi", has_variables))


unittest.main()
