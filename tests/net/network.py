"""A daemon on one host and programs on another, with all that can go wrong between them.

Usage: network.py BUILD_DIR [unittest arguments]
"""

import contextlib
import json
import os
import re
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path
from unittest import mock

import lab

lab.enter()
BUILD = Path(sys.argv.pop(1))
TELEWARP, DAEMON, TRAVELLER = BUILD / "bin/telewarp", BUILD / "bin/telewarpd", BUILD / "tests/traveller"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
OUT_OF_MEMORY, ILLEGAL_ADDRESS, LAUNCH_FAILED = 2, 700, 719
PORT, MIB = 7463, 1 << 20
HOLDER, ON_SERVER = lab.make_server()
os.environ["TELEWARP_BACKEND"] = "vulkan"


def telewarp(*arguments):
    return subprocess.run([TELEWARP, *arguments], capture_output=True, text=True, timeout=300, check=False)


def processes(name, host):
    """The ids of the running processes with this name, in the network namespace of the process `host`."""
    found = set()
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            # Unlike ns/net, this can be read of a process that forbids tracing.
            if (re.match(rf"\d+ \({name}\) [^Z]", (entry / "stat").read_text())
                    and (entry / "net/dev").stat().st_ino == Path(f"/proc/{host}/net/dev").stat().st_ino):
                found.add(int(entry.name))
    return found


def on_server(name):
    return processes(name, HOLDER.pid)


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def private_memory(pid):
    """What a process has written, but for sanitizers' maps, which are far larger."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in re.findall(r"(?m)^(\w+)-(\w+) rw-p", Path(f"/proc/{pid}/maps").read_text()):
            start, end = (int(address, 16) for address in line)
            if end - start <= 64 * MIB:
                with contextlib.suppress(OSError):
                    yield os.pread(memory.fileno(), end - start, start)


def fatbin(*entries):
    """Each entry is its kind (1 for PTX, 2 for machine code), its target and its bytes."""
    body = b"".join(struct.pack("<HHIQ12xI32x", kind, 0x101, 64, len(code), target) + code
                    for kind, target, code in entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        os.environ.update(XDG_STATE_HOME=str(self.folder), TELEWARP_GRACE="60")
        self.log = self.folder / "log"

    def tearDown(self):
        self.assertNotRegex(self.log.read_text(), "[0-9a-f]{64}|ERROR: .*Sanitizer|runtime error|relay of .* failed")

    def start_daemon(self, *options):
        log = self.enterContext(self.log.open("a"))
        self.daemon = subprocess.Popen([*ON_SERVER, DAEMON, "--socket", self.folder / "socket", "--warm", "0", *options],
                                       stderr=log)
        self.enterContext(self.daemon)
        self.addCleanup(self.daemon.terminate)

    def serve(self):
        self.start_daemon("--listen", f":{PORT}")
        self.eventually(lambda: on_server("telewarp-gate") or self.daemon.poll())
        self.assertIsNone(self.daemon.poll(), self.log.read_text())

    def token(self, tenant="alice", address=lab.SERVER, action="add"):
        result = telewarp("token", action, tenant, "--address", address)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout.strip()

    def proxied(self):
        proxy = lab.Proxy(PORT)
        self.addCleanup(proxy.close)
        return proxy, self.token(address=f"127.0.0.1:{proxy.port}")

    def eventually(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.03)

    def start(self, *command, **pipes):
        process = self.enterContext(subprocess.Popen(command, **PIPES | pipes, bufsize=0))
        self.addCleanup(process.kill)
        return process

    def travel(self, url, errands="start", *options):
        program = self.start(TELEWARP, "run", "--server", url, *options, TRAVELLER)
        self.do(program, errands)
        return program

    def ask(self, program, errand):
        program.stdin.write(errand.encode() + b"\n")

    def answer(self, program):
        return int(program.stdout.readline())

    def do(self, program, errands, expected=0):
        for errand in errands.split(", "):
            self.ask(program, errand)
            self.assertEqual(self.answer(program), expected, errand)

    def assertLost(self, program, cause):
        """The error is sticky, and one line tells its cause."""
        self.do(program, "check, step 1, check", LAUNCH_FAILED)
        told = program.communicate()[1].decode()
        self.assertEqual(told.count("\n"), 1, told)
        self.assertNotRegex(told, "[0-9a-f]{64}")
        self.assertIn(cause, told)

    def assertAllFreed(self):
        self.eventually(lambda: not on_server("telewarp-far") and not on_server("telewarp-worker"))

    def assertDiagnosis(self, url, check, advice):
        result = telewarp("doctor", "--server", url, "--json")
        *passed, failed = json.loads(result.stdout)["checks"]
        self.assertEqual((result.returncode, failed["check"], failed["passed"]), (1, check, False))
        self.assertTrue(all(each["passed"] for each in passed))
        self.assertIn(advice, failed["detail"])
        self.assertNotRegex(result.stdout + result.stderr, "[0-9a-f]{64}")


class Keys(Case):
    def test_tokens_are_private_and_never_replaced(self):
        self.serve()
        url = telewarp("token", "add", "alice").stdout
        self.assertRegex(url, rf"^telewarp://alice:[0-9a-f]{{64}}@{socket.gethostname()}:{PORT}\n$")
        self.assertEqual((self.folder / "telewarp/keys/alice.key").stat().st_mode & 0o777, 0o600)
        for words, status in ((("add", "alice"), 1), (("add", "../x"), 2), (("revoke", "bob"), 1), (("add",), 2)):
            self.assertEqual(telewarp("token", *words).returncode, status)
        self.assertEqual(telewarp("token", "show", "alice").stdout, url)
        self.assertEqual(json.loads(telewarp("token", "list", "--json").stdout), {"tenants": ["alice"]})

    def test_the_network_is_used_only_when_asked(self):
        self.start_daemon()
        self.eventually(lambda: "listening on unix" in self.log.read_text())
        self.assertDiagnosis(self.token(), "connection", "--listen")
        self.assertFalse(on_server("telewarp-gate"))

    def assertLackKey(self, pids, url, evidence):
        try:
            pieces = [piece for pid in pids for piece in private_memory(pid)]
        except PermissionError:
            self.skipTest("only root can read these processes")
        self.assertTrue(any(evidence in piece for piece in pieces))
        digits = re.search("[0-9a-f]{64}", url)[0]
        for half in (digits[:32], digits[32:]):
            self.assertFalse(any(half.encode() in piece or bytes.fromhex(half) in piece for piece in pieces))

    def test_a_session_holds_no_other_key(self):
        # That check would move variables off the stack.
        with mock.patch.dict(os.environ, ASAN_OPTIONS="detect_stack_use_after_return=0"):
            self.serve()
        bob, (proxy, alice) = self.token("bob"), self.proxied()
        self.travel(bob).communicate()
        self.assertAllFreed()
        self.assertDiagnosis(alice.replace("alice", "bob"), "key", "telewarp token")
        self.assertLackKey(on_server("telewarp-gate"), bob, b"bob")
        self.travel(alice)
        hers = on_server("telewarp-far")
        self.travel(bob)
        self.eventually(lambda: len(on_server("telewarp-far") - hers) == 1)
        his = on_server("telewarp-far") - hers
        # The gate reads his key twice a second, to see whether it was revoked: here, amid her handshake.
        proxy.flowing.clear()
        program = self.start(TRAVELLER, env=os.environ | {"TELEWARP_SERVER": alice,
                                                          "LD_LIBRARY_PATH": str(BUILD / "lib/telewarp")})
        self.ask(program, "start")
        time.sleep(0.6)
        proxy.flowing.set()
        self.assertEqual(self.answer(program), 0)
        pids = set().union(*map(on_server, ("telewarp-worker", "telewarp-far", "telewarp-gate"))) - his
        self.assertLackKey(pids, bob, b"alice")

    def test_wrong_key_or_tenant_is_refused(self):
        self.serve()
        alice, bob = self.token("alice"), self.token("bob")
        for url in (bob.replace("bob", "alice"), alice.replace("alice", "carol")):
            result = telewarp("run", "--server", url, "true")
            self.assertEqual(result.returncode, 125)
            self.assertIn("refused the key", result.stderr)
            self.assertDiagnosis(url, "key", "telewarp token")
        self.eventually(lambda: f"refused alice at {lab.CLIENT}: wrong key" in self.log.read_text())
        self.assertFalse(on_server("telewarp-far"))

    def test_revoking_ends_that_key_alone(self):
        self.serve()
        url = self.token("alice")
        alice, bob = self.travel(url), self.travel(self.token("bob"))
        self.assertEqual(telewarp("token", "revoke", "alice").returncode, 0)
        self.token("alice")
        self.eventually(lambda: len(on_server("telewarp-worker")) == 1)
        self.assertLost(alice, "the key was revoked")
        self.assertDiagnosis(url, "key", "revoked")
        self.do(bob, "step 5, check")

    def test_doctor_names_the_first_failure(self):
        self.serve()
        url = self.token()
        self.assertDiagnosis(url.replace(f":{PORT}", ":9"), "connection", "--listen")
        self.assertDiagnosis(url.replace(lab.SERVER, "host.invalid"), "name", "IP address")
        self.assertDiagnosis(url[:30] + url[32:], "settings", "cut short")
        report = json.loads(telewarp("doctor", "--server", url, "--json").stdout)
        self.assertEqual([each["check"] for each in report["checks"] if each["passed"]],
                         ["name", "connection", "key", "version", "devices", "kernel"])
        self.assertTrue(all(figure > 0 for key, figure in report["devices"][0].items() if "second" in key))

    def test_version_mismatch_names_both(self):
        self.serve()
        key = re.search("[0-9a-f]{64}", self.token())[0]
        peer = subprocess.run(["openssl", "s_client", "-connect", f"{lab.SERVER}:{PORT}", "-tls1_3", "-quiet",
                               "-psk_identity", "alice", "-psk", key], input=struct.pack("<I", 999), timeout=60,
                              capture_output=True, check=False)
        (ours,) = struct.unpack_from("<I", peer.stdout)
        self.assertIn(f"the client speaks protocol 999, and the daemon {ours}".encode(), peer.stdout)
        # It says 999 again and again, since the client may connect more than once.
        speech = self.start("sh", "-c", r"while printf '\347\003\000\000'; do sleep 0.05; done")
        newer = self.start("openssl", "s_server", "-accept", "127.0.0.1:7", "-nocert", "-psk_identity", "alice", "-psk",
                           key, stdin=speech.stdout)
        self.assertIn(b"ACCEPT\n", newer.stdout)
        self.assertDiagnosis(self.token(address="127.0.0.1:7", action="show"), "version",
                             f"the client speaks protocol {ours}, and the daemon 999")


class Use(Case):
    def setUp(self):
        super().setUp()
        self.serve()

    def moved(self, proxy, program, errands):
        before = dict(proxy.counts)
        self.do(program, errands)
        return [proxy.counts[way] - before[way] for way in ("up", "down")]

    def test_several_servers_are_one_list(self):
        (self.folder / "servers").write_text(self.token() + "\r\n" + self.token(address=f"[{lab.SERVER6}]", action="show"))
        servers = f"file:{self.folder}/servers,unix:{self.folder}/socket"
        devices = json.loads(telewarp("devices", "--server", servers, "--json").stdout)["devices"]
        self.assertEqual([device["index"] for device in devices], [0, 1, 2])
        self.assertEqual(len({device["uuid"] for device in devices}), 3)
        self.travel(servers, "start, step 9, move_counter 1, step 9, move_counter 2, step 9, move_counter 0, check")

    def test_program_has_no_openssl_and_the_wire_no_plain_text(self):
        proxy, url = self.proxied()
        program = self.travel(url, f"start, load {os.getpid()}")
        self.assertNotRegex(Path(f"/proc/{program.pid}/maps").read_text(), "libssl|libcrypto")
        self.assertNotIn(b"address_size", proxy.seen)
        self.assertEqual(proxy.connections, 2)  # the launcher's check, and the program's only one

    def test_module_is_sent_once_for_each_tenant(self):
        proxy, url = self.proxied()
        errand = f"load {time.time_ns() % 10**9}"
        self.assertGreater(self.moved(proxy, self.travel(url), errand)[0], MIB)
        self.assertLess(self.moved(proxy, self.travel(url), errand)[0], MIB / 20)
        bob = self.travel(self.token("bob", f"127.0.0.1:{proxy.port}"))
        self.assertGreater(self.moved(proxy, bob, errand)[0], MIB)

    def test_only_the_part_of_a_fatbin_that_is_used_is_sent(self):
        def ptx(target, comment_bytes):
            return (f".version 7.0\n.target sm_{target}\n.address_size 64\n.entry idle() {{ ret; }}\n// "
                    f"{os.urandom(comment_bytes // 2).hex()}\n").encode().ljust(comment_bytes + 128, b"\0")

        image = fatbin((2, 80, os.urandom(MIB)), (1, 70, ptx(70, MIB)), (1, 80, ptx(80, MIB // 8)))
        (self.folder / "image").write_bytes(image)
        os.environ["TRAVELLER_IMAGE"] = str(self.folder / "image")
        proxy, url = self.proxied()
        program = self.travel(url)
        self.assertLess(self.moved(proxy, program, "open_library")[0], MIB / 20)
        self.assertAlmostEqual(self.moved(proxy, program, "use_library")[0], MIB / 8, delta=MIB / 20)

    def test_only_changes_move(self):
        proxy, url = self.proxied()
        program = self.travel(url, "start, copy_pinned 4, manage 4, touch 0")
        self.assertLess(sum(self.moved(proxy, program, "touch 7, touch 99999, step 9, check")), MIB / 20)

    def test_a_disguised_pointer_to_hidden_memory_faults_and_names_the_cure(self):
        url = self.token()
        # The second context looks its pointers up, since it has had memory revealed.
        for errands in ("start, copy_pinned 4", "start, pin 4, use_pinned 0, use_pinned 1, unpin, copy_pinned 4"):
            program = self.travel(url, errands)
            self.do(program, "use_pinned 1", ILLEGAL_ADDRESS)
            self.assertRegex(program.communicate()[1].decode(), "pinned memory .* disguise.* as mapped")

    def test_the_second_copy_counts_against_the_quota(self):
        program = self.travel(self.token(), "start, pin 40, use_pinned 0, unpin, pin 70, unpin", "--memory", "100M")
        self.do(program, "manage 70", OUT_OF_MEMORY)
        self.do(program, "pin 70")
        self.do(program, "use_pinned 0, check", OUT_OF_MEMORY)
        self.assertRegex(program.communicate()[1].decode(), "counts twice: 70.0 MiB is more than")

    def test_queued_work_needs_few_round_trips(self):
        """Answers are withheld, and let through only when the program is stuck."""
        proxy, url = self.proxied()
        program = self.travel(url)
        proxy.flowing.clear()
        self.ask(program, "queue 10000")
        trips = 0
        while not select.select([program.stdout], [], [], 0.7)[0]:
            trips += 1
            proxy.flowing.set()
            proxy.flowing.clear()
            self.assertLess(trips, 9)
        proxy.flowing.set()
        self.assertEqual(self.answer(program), 0)
        self.do(program, "check")

    def test_killed_program_is_freed_at_once(self):
        self.travel(self.token(), "start, copy 4").kill()
        began = time.monotonic()
        self.assertAllFreed()
        self.assertLess(time.monotonic() - began, int(os.environ["TELEWARP_GRACE"]) / 2)


class Trouble(Case):
    def test_cuts_in_the_middle_of_copies_lose_nothing(self):
        self.serve()
        proxy, url = self.proxied()
        program = self.travel(url)
        for errand in ("copy 24", "copy_pinned 24"):
            for way, count in proxy.counts.items():
                proxy.cuts[way] = [count + at * MIB + 12345 for at in (1, 9, 19)]
            self.do(program, errand)
            self.assertEqual(proxy.cuts, {"up": [], "down": []})
        proxy.cuts["up"] = [proxy.counts["up"] + 30000]
        self.do(program, "step 3000, check")
        for proxy.spoil in ("up", "down"):
            self.do(program, "copy 1")
            self.assertIsNone(proxy.spoil)

    def test_partition_is_outlasted(self):
        self.serve()
        program = self.travel(self.token())
        with lab.partition(ON_SERVER):
            self.ask(program, "copy 12")
            self.assertFalse(select.select([program.stdout], [], [], 3.5)[0])
        self.assertEqual(self.answer(program), 0)

    def test_long_partition_ends_both_sides(self):
        os.environ["TELEWARP_GRACE"] = "3"
        self.serve()
        program = self.travel(self.token())
        with lab.partition(ON_SERVER):
            self.assertLost(program, "down for more than 3 s")
            self.assertAllFreed()

    def test_restart_gives_an_error_and_then_a_new_context(self):
        self.serve()
        url = self.token()
        program = self.travel(url)
        self.daemon.terminate()
        self.daemon.wait()
        self.eventually(lambda: not processes("telewarp-relay", os.getpid()))
        self.assertLost(program, "the daemon has stopped")

        self.serve()
        program = self.travel(url)
        self.eventually(lambda: len(on_server("telewarp-far")) == 1)
        for pid in [*on_server("telewarp-far"), self.daemon.pid]:
            os.kill(pid, signal.SIGKILL)
        self.eventually(lambda: not on_server("telewarp-gate"))
        self.serve()
        self.do(program, "check", LAUNCH_FAILED)
        self.do(program, "reset, start")
        self.assertRegex(program.communicate()[1].decode(), "it was restarted")

    def test_client_that_stops_reading_holds_up_nobody(self):
        self.serve()
        proxy, url = self.proxied()
        program = self.travel(url, "start, download 64, check_download 64")
        self.eventually(lambda: len(processes("telewarp-relay", os.getpid()) | on_server("telewarp-far")) == 2)
        (relay,) = processes("telewarp-relay", os.getpid())
        (far,) = on_server("telewarp-far")
        before = resident_bytes(far)
        self.do(program, "download 64")
        os.kill(relay, signal.SIGSTOP)
        try:
            self.travel(self.token("bob"), "start, copy 4")
            # It maps the new pinned segment, but must not queue a copy of it.
            self.assertLess(resident_bytes(far) - before, 64 * MIB)
        finally:
            os.kill(relay, signal.SIGCONT)
        self.do(program, "check_download 64")

    def test_hidden_memory_and_its_charge_survive_a_move(self):
        with mock.patch.dict(os.environ):
            del os.environ["TELEWARP_BACKEND"]
            self.serve()
        local = ("--server", f"unix:{self.folder}/socket")
        program = self.travel(self.token(), "start, pin 8, use_pinned 0, copy_pinned 4")
        self.assertIn("moved to opencl0", telewarp("drain", *local, "vulkan0").stdout)
        (context,) = json.loads(telewarp("status", *local, "--json").stdout)["contexts"]
        self.assertEqual(context["host_bytes"], (2 * 8 + 4) * MIB)
        self.do(program, "step 3, check")
        self.do(program, "use_pinned 1", ILLEGAL_ADDRESS)

    def test_stopped_program_keeps_its_context(self):
        os.environ["TELEWARP_GRACE"] = "3"
        self.serve()
        program = self.travel(self.token())
        program.send_signal(signal.SIGSTOP)
        time.sleep(3.6)
        program.send_signal(signal.SIGCONT)
        self.do(program, "step 3, check")


class Strangers(Case):
    def connect(self, source, said):
        stranger = self.enterContext(socket.create_connection((lab.SERVER, PORT), 60, (source, 0)))
        stranger.sendall(said)
        return stranger

    def assertDismissed(self, stranger):
        with contextlib.suppress(ConnectionResetError):
            while stranger.recv(4096):
                pass

    def test_crowd_gets_little_and_pushes_out_only_itself(self):
        self.serve()
        url = self.token()
        (gate,) = on_server("telewarp-gate")
        slow = self.connect(lab.CLIENT, b"")
        before = resident_bytes(gate)
        crowd = [self.connect(lab.CROWD, b"\x16\x03\x01\x0f\x00" + b"\x01" * 3000) for _ in range(400)]
        self.assertDismissed(crowd[0])
        self.assertFalse(select.select([slow], [], [], 0)[0])
        self.assertLess(resident_bytes(gate) - before, 2 * MIB)
        self.travel(url)
        for said in (b"GET / HTTP/1.0\r\n\r\n", b"\x16\x03\x01\xff\xff", b"\x16\x03\x01\x00\x04\x01\x02\x00\x00",
                     b"\x16\x03\x01\x00\x35\x01\x00\x00\x31telewarp-session:" + b"0" * 32):
            self.assertDismissed(self.connect(lab.CROWD, said))
        self.eventually(lambda: len(on_server("telewarp-far")) == 1)
        self.assertDismissed(slow)
        self.assertDismissed(crowd[-1])


if __name__ == "__main__":
    with HOLDER:
        unittest.main()
