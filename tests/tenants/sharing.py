"""Tenants of one daemon on the CPU devices: limits, turns, moves and what operators see.

Usage: sharing.py BUILD_DIR [unittest arguments]
"""

import json
import os
import re
import signal
import socket
import stat
import subprocess
import sys
import time
import unittest
import unittest.mock
import urllib.error
import urllib.request
from pathlib import Path

from house import ILLEGAL_ADDRESS, LAUNCH_FAILED, NO_DEVICE, NOT_PERMITTED, OUT_OF_MEMORY, PTX, TIMEOUT, USERS, House, eventually

BUILD = Path(sys.argv.pop(1))
MIB = 1 << 20


def process_file(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text()


@unittest.skipIf(os.geteuid(), "only root can run programs as several users")
class Case(unittest.TestCase):
    def house(self, *options, **settings):
        house = self.enterContext(House(BUILD, "--warm", "0", *options, state=BUILD / "tests/state/tenants", **settings))
        if house.has_gpu():
            self.skipTest("it would harm a real GPU's other users")
        if not house.status()["is_sandboxed"]:
            self.skipTest("without the sandbox, the daemon serves only its owner")
        return house

    def assertSays(self, result, status, *words):
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        for word in words:
            self.assertIn(word, result.stdout + result.stderr)


class Limits(Case):
    def test_quota_covers_all_processes_and_pinned_memory(self):
        house = self.house(ann="memory = 100M")
        first, second, other = house.started("ann"), house.started("ann"), house.started("bob")
        free, total = first.do("measure")
        self.assertEqual(total, 100)
        first.do("allocate", 40)
        second.do("pin", 30)
        self.assertEqual(second.do("measure"), (free - 70, 100))
        self.assertEqual(second.ask("allocate", 40)[0], OUT_OF_MEMORY)
        self.assertEqual(first.ask("pin", 40)[0], OUT_OF_MEMORY)
        self.assertIn("of ann: refused memory", house.log())
        other.do("allocate", 120)
        first.close()
        eventually(lambda: second.ask("allocate", 40)[0] == 0)

    def test_a_program_can_lower_its_limit_but_not_raise_it(self):
        house = self.house(ann="memory = 100M")
        modest = house.started("ann", "--memory", "32M")
        self.assertEqual(modest.do("measure")[1], 32)
        self.assertEqual(modest.ask("allocate", 40)[0], OUT_OF_MEMORY)
        greedy = house.started("ann", "--memory", "1G")
        greedy.do("allocate", 40)
        self.assertEqual(greedy.ask("allocate", 60)[0], OUT_OF_MEMORY)
        modest.do("allocate", 16)

    def test_a_key_is_its_tenant_and_never_the_owner(self):
        house = self.house("--listen", "127.0.0.1:0", ann="memory = 100M")
        token = [BUILD / "bin/telewarp", "token", "--state-dir", house.state]
        subprocess.run([*token, "revoke", "ann"], capture_output=True, check=False)
        url = subprocess.check_output([*token, "add", "ann"], text=True).split()[0]
        house.started("ann").do("allocate", 60)
        remote = house.started(None, "--server", url)
        self.assertEqual(remote.do("measure")[1], 100)
        self.assertEqual(remote.ask("allocate", 60)[0], OUT_OF_MEMORY)
        self.assertSays(house.telewarp("status", "--server", url), 1, "only the daemon's owner")

    def test_contexts_and_devices(self):
        house = self.house(default="contexts = 0", ann="contexts = 1", bob="contexts = 1\ndevices = opencl",
                           cat="devices = none")
        first, second = house.started("ann"), house.lodger("ann")
        self.assertEqual(second.ask("start")[0], NOT_PERMITTED)
        self.assertIn("no more than 1 contexts", second.said())
        first.close()
        second.do("start")
        self.assertEqual(house.lodger().ask("start")[0], NOT_PERMITTED)
        self.assertEqual(house.context(house.started("bob"))["device"], 1)
        self.assertEqual(house.lodger("bob", "--backend", "vulkan").ask("start")[0], NO_DEVICE)
        self.assertEqual(house.lodger("cat").ask("start")[0], NO_DEVICE)

    def test_reload_keeps_everyone_and_a_bad_file_changes_nothing(self):
        house = self.house()
        lodger = house.started("ann")
        lodger.do("build"), lodger.do("allocate", 40)
        house.write(ann="memory = 20M\ncontexts = 0\ndevices = none")
        house.daemon.send_signal(signal.SIGHUP)
        eventually(lambda: "reloaded" in house.log())
        self.assertEqual(lodger.ask("allocate", 40)[0], OUT_OF_MEMORY)
        house.write(default="weight = heavy")
        self.assertSays(house.telewarp("reload"), 2, "telewarp.ini, line 4", "heavy")
        self.assertLess(lodger.do("measure")[0], 8)
        house.write()
        self.assertSays(house.telewarp("reload"), 0)
        lodger.do("allocate", 40), lodger.do("walk", 3)

    def test_a_mistyped_user_is_logged_and_the_file_holds(self):
        house = self.house(ann="users = root, no-such-usr\nmemory = 20M")
        self.assertIn('telewarp.ini, line 7: there is no user "no-such-usr"', house.log())
        self.assertEqual(house.started("ann").ask("allocate", 40)[0], OUT_OF_MEMORY)
        house.write(bob="users = 061009")
        self.assertSays(house.telewarp("reload"), 0)
        self.assertIn('there is no user "061009"', house.log())
        self.assertEqual(house.log().count("there is no user"), 2)

    def test_an_idle_context_makes_room_and_comes_back(self):
        house = self.house(daemon="device_memory = 128M", default="memory = 100M")
        ann, bob = house.started("ann"), house.started("bob")
        ann.do("build"), bob.do("build"), ann.do("allocate", 70)
        self.assertEqual(bob.ask("allocate", 70)[0], OUT_OF_MEMORY)
        house.write(daemon="device_memory = 128M\noversubscribe = yes", default="memory = 100M")
        self.assertSays(house.telewarp("reload"), 0)
        held = house.context(ann)["device_bytes"]
        eventually(lambda: bob.ask("allocate", 70)[0] == 0)
        for awake, asleep in ((bob, ann), (ann, bob)):
            awake.do("walk", 2)
            seen = house.context(asleep)
            self.assertEqual((seen["state"], seen["device_bytes"], seen["host_bytes"]), ("evicted", 0, held))
            self.assertEqual(house.context(awake)["device_bytes"], held)
        self.assertEqual(ann.ask("allocate", 30)[0], OUT_OF_MEMORY)
        ann.close()
        # Both devices are the CPU, and so share one limit.
        self.assertSays(house.telewarp("drain", 0), 1, "left on the device")
        house.write()
        self.assertSays(house.telewarp("reload"), 0)
        self.assertSays(house.telewarp("drain", 0), 0, "of bob moved")
        bob.do("walk", 2)


class Turns(Case):
    def shares(self, house):
        """Each tenant's part of all processors, as the kernel counts it."""
        def ticks():
            return {name: sum(map(int, process_file(pid, "stat").split()[13:15])) for name, pid in workers.items()}

        workers = {each["tenant"]: each["worker_pid"] for each in house.status()["contexts"]}
        begun, before = time.monotonic(), ticks()
        time.sleep(1.5)
        after = ticks()
        whole = (time.monotonic() - begun) * os.sysconf("SC_CLK_TCK") * len(os.sched_getaffinity(0))
        return {name: (after[name] - before[name]) / whole for name in workers}

    def test_endless_kernels_run_only_for_their_share(self):
        house = self.house(bob="weight = 3")
        lodgers = house.started("ann"), house.started("bob")
        for lodger in lodgers:
            lodger.do("spin")
        eventually(lambda: all(each["busy_ns"] > 3e8 for each in house.status()["contexts"]))
        shares = self.shares(house)
        self.assertAlmostEqual(shares["ann"] / sum(shares.values()), 0.25, delta=0.15)
        lodgers[1].close()
        house.write(ann="compute = 20%")
        self.assertSays(house.telewarp("reload"), 0)
        eventually(lambda: len(house.status()["contexts"]) == 1)
        self.assertTrue(0 < self.shares(house)["ann"] < 0.3)

    def test_an_endless_kernel_is_ended_only_when_it_is_in_the_way(self):
        house = self.house(ann="kernel_timeout = 300ms")
        endless = house.started("ann")
        endless.do("spin")
        eventually(lambda: house.context(endless)["busy_ns"] > 6e8)
        bystander = house.started("bob")
        bystander.do("build"), bystander.tell("walk", 0, 0)
        self.assertEqual(endless.ask("wait")[0], TIMEOUT)
        self.assertIn("kernel_timeout", endless.said())
        self.assertIn("of ann: fault 702", house.log())
        bystander.stop_walking()

    def test_a_runaway_compile_is_ended(self):
        house = self.house(ann="compile_timeout = 1ms", bob="worker_memory = 1M")
        huge = house.folder / "huge.ptx"
        huge.write_text(PTX.read_text().replace("sub.u32", "div.rz.f32 %x, %n, %x;" * 40_000 + "sub.u32"))
        for tenant, status, setting in (("ann", TIMEOUT, "compile_timeout"), ("bob", OUT_OF_MEMORY, "worker_memory")):
            lodger = house.lodger(tenant, ptx=huge)
            self.assertEqual(lodger.ask("start")[0] or lodger.ask("churn", 1, 1)[0], status)
            lodger.ask("wait")
            self.assertIn(setting, lodger.said())


class Isolation(Case):
    def test_workers_are_confined_and_share_nothing(self):
        house = self.house()
        for backend in ("vulkan", "opencl"):
            for tenant in ("ann", "bob"):
                lodger = house.started(tenant, "--backend", backend)
                self.assertEqual(lodger.do("allocate", 24)[0], 0)
                lodger.do("build"), lodger.do("walk", 1)
                worker = house.context(lodger)["worker_pid"]
                for thread in os.listdir(f"/proc/{worker}/task"):
                    status = process_file(worker, f"task/{thread}/status")
                    self.assertRegex(status, r"(?s)CapEff:\t0+\n.*NoNewPrivs:\t1\nSeccomp:\t2\n")
                folders = re.findall(rf"{house.state}/\w+/(\w+)/", process_file(worker, "maps"))
                self.assertEqual(set(folders), {tenant})
                lodger.do("wild")
                self.assertEqual(lodger.ask("wait")[0], ILLEGAL_ADDRESS)
                eventually(lambda tenant=tenant: f"of {tenant}: fault 700" in house.log())
        self.assertTrue(any((house.state / "pipelines/bob").glob("*.twk")))

    def test_administration_is_for_the_owner(self):
        house = self.house()
        ann, _ = house.started("ann"), house.started("bob")
        self.assertEqual(stat.S_IMODE((house.folder / "socket").stat().st_mode), 0o666)
        # The program's file is opened first, since that user may be unable to reach it.
        with open(BUILD / "bin/telewarp", "rb") as program:
            def as_ann(*arguments):
                return subprocess.run(house.command(*arguments), executable=f"/proc/self/fd/{program.fileno()}",
                                      pass_fds=[program.fileno()], user=USERS["ann"], capture_output=True, text=True,
                                      check=False)

            for arguments in (["status"], ["top"], ["reload"], ["end", 2], ["drain", 0], ["drain", "--undo", 0]):
                self.assertSays(as_ann(*arguments), 1, "only the daemon's owner")
            mine = json.loads(as_ann("status", "--mine", "--json").stdout)
        self.assertEqual([each["name"] for each in mine["tenants"]], ["ann"])
        self.assertEqual([each["pid"] for each in mine["contexts"]], [ann.process.pid])
        self.assertEqual(mine["devices"][0]["used_bytes"], house.context(ann)["device_bytes"])
        self.assertEqual(house.log().count(f"refused user {USERS['ann']}"), 6)


class Moves(Case):
    def test_a_linked_structure_goes_to_opencl_and_back(self):
        house = self.house(default="memory = 40M")
        busy, idle = house.started("ann"), house.started("bob")
        busy.do("build"), busy.do("pin", 10), idle.do("build"), busy.tell("walk", 0, 100)
        held = house.context(busy)
        for source, target, device in (("0", "opencl0", 1), ("opencl", "vulkan0", 0)):
            self.assertSays(house.telewarp("drain", source), 0, f"of ann moved to {target}", f"of bob moved to {target}")
            idle.do("walk", 2)
            newcomer = house.started("cat")
            self.assertEqual({each["device"] for each in house.status()["contexts"]}, {device})
            newcomer.close()
            self.assertSays(house.telewarp("drain", "--undo", source), 0)
        self.assertGreater(busy.stop_walking(), 2)
        for key in ("device_bytes", "host_bytes"):
            self.assertEqual(house.context(busy)[key], held[key])

    def test_a_move_that_cannot_be_made_says_why(self):
        house = self.house(ann="devices = vulkan0")
        bound, endless, free = house.started("ann"), house.started("bob"), house.started("cat")
        bound.do("build"), free.do("build"), endless.do("spin")
        result = house.telewarp("drain", "vulkan0", "--wait", 1, "--json")
        failures = [move["failure"] for move in json.loads(result.stdout)["moves"]]
        self.assertEqual(result.returncode, 1)
        self.assertRegex("|".join(failures), r"may use no device.*\|.*did not finish within 1 s.*\|$")
        bound.do("walk", 2), free.do("walk", 2)
        self.assertNotEqual(house.context(endless)["state"], "idle")
        self.assertSays(house.telewarp("drain", "opencl0", "--to", "vulkan0"), 2, "drained itself")
        self.assertSays(house.telewarp("drain", "metal0"), 1, "metal0")

    def test_a_context_outlives_the_worker_that_it_was_moving_to(self):
        house = self.house()
        lodger = house.started("ann")
        lodger.do("build")
        old = house.context(lodger)["worker_pid"]
        for ending in ("worker", "operator"):
            os.kill(old, signal.SIGSTOP)
            with subprocess.Popen(house.command("drain", 0), stdout=subprocess.PIPE, text=True) as drain:
                (new,) = eventually(lambda: house.workers() - {old})
                os.kill(new if ending == "worker" else drain.pid, signal.SIGKILL)
                self.assertEqual("stays" in drain.communicate()[0], ending == "worker")
            eventually(lambda: house.workers() == {old})
            os.kill(old, signal.SIGCONT)
            lodger.do("walk", 2)

    def test_choice_of_devices(self):
        self.enterContext(unittest.mock.patch.dict(os.environ, POCL_DEVICES="pthread pthread"))
        house = self.house("--backend", "opencl")
        self.assertEqual(house.lodger("ann").do("start")[0], 2)
        self.assertEqual(house.context(house.started("ann", "--devices", "1"))["device"], 1)
        self.assertEqual(house.lodger("ann", "--devices", "opencl7").ask("start")[0], NO_DEVICE)
        chosen = [house.lodger("bob", "--devices", "best") for _ in range(4)]
        self.assertEqual({lodger.do("start")[0] for lodger in chosen}, {1})
        self.assertTrue(any((house.state / "speed").iterdir()))
        self.assertSays(house.telewarp("drain", house.context(chosen[0])["device"]), 0)
        self.assertEqual(house.lodger("ann").do("start")[0], 1)


class Operators(Case):
    def test_status_top_and_end(self):
        house = self.house(ann="weight = 7\nmemory = 1G\npriority = high")
        lodger = house.started("ann")
        lodger.do("allocate", 24), lodger.do("spin")
        eventually(lambda: house.context(lodger)["busy_percent"] > 50)
        self.assertRegex(house.telewarp("status").stdout, r"ann +\d+% +100% +7 high +32M +0M +1024M +1/256")
        self.assertRegex(house.telewarp("top", "--count", 1).stdout, rf"1 ann +vulkan0 +running.* {lodger.process.pid} lodger")
        self.assertEqual(json.loads(house.telewarp("top", "--count", 1, "--json").stdout)["tenants"][0]["name"], "ann")
        self.assertSays(house.telewarp("end", 2), 1, "no context 2")
        self.assertSays(house.telewarp("end", 1), 0)
        self.assertEqual(lodger.ask("wait")[0], LAUNCH_FAILED)
        self.assertIn("operator ended", lodger.said())
        self.assertEqual(re.findall(r"context 1 of ann: (\w+)", house.log()), ["opened", "fault"])

    def test_a_sentry_stands_while_a_device_has_contexts(self):
        with unittest.mock.patch.dict(os.environ, TELEWARP_WITHOUT="steady-clocks"):
            house = self.house("--backend", "vulkan")
        first, second = house.started("ann"), house.started("bob")
        (sentry,) = eventually(lambda: [pid for pid in house.workers() if "sentry" in process_file(pid, "comm")])
        eventually(lambda: "libpocl" in process_file(sentry, "maps"))
        first.close()
        second.do("nothing")
        self.assertIn(sentry, house.workers())
        second.close()
        eventually(lambda: not house.workers())

    def test_metrics_and_health(self):
        house = self.house("--metrics", "0", "--backend", "vulkan", ann="memory = 64M")
        port = int(re.search(r"metrics on port (\d+)", house.log())[1])
        self.assertIn(f"0100007F:{port:04X}", Path("/proc/net/tcp").read_text())

        def get(path):
            try:
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}") as page:
                    return page.read().decode()
            except urllib.error.HTTPError as error:
                return error.code

        lodger = house.started("ann")
        lodger.do("allocate", 24)
        for _ in range(40):
            self.enterContext(socket.create_connection(("127.0.0.1", port))).sendall(b"GET /metr")
        samples = dict(line.rsplit(" ", 1) for line in get("/metrics").splitlines() if line[0] != "#")
        self.assertEqual(float(samples['telewarp_tenant_device_memory_bytes{tenant="ann"}']), 32 * MIB)
        self.assertEqual(float(samples['telewarp_tenant_memory_limit_bytes{tenant="ann"}']), 64 * MIB)
        self.assertEqual(samples['telewarp_device_contexts{device="vulkan0"}'], "1")
        self.assertEqual((get("/health"), get("/metricsx")), ("ok\n", 404))
        self.assertSays(house.telewarp("drain", "all"), 1, "stays")
        self.assertEqual(get("/health"), 503)


unittest.main()
