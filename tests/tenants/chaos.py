"""Many clients at once on the CPU devices, and then random harm to some of them.

Every bystander's result must be right, and the daemon must end as it began. Run it as root.
"""

import argparse
import collections
import os
import random
import re
import signal
import sys
import time
from pathlib import Path

from house import ILLEGAL_ADDRESS, LAUNCH_FAILED, OUT_OF_MEMORY, TIMEOUT, House, eventually

SKIPPED = 77
BACKENDS = ("vulkan", "opencl")


def kill_client(_house, lodger):
    lodger.do("build"), lodger.tell("walk", 0, 0)


def kill_worker(house, lodger):
    lodger.do("build"), lodger.tell("walk", 0, 0)
    os.kill(house.context(lodger)["worker_pid"], signal.SIGKILL)
    assert lodger.hear()[0] == LAUNCH_FAILED


def stop_worker(house, lodger):
    lodger.do("spin")
    os.kill(house.context(lodger)["worker_pid"], signal.SIGSTOP)


def store_wildly(_house, lodger):
    lodger.do("wild")
    assert lodger.ask("wait")[0] == ILLEGAL_ADDRESS


def abandon_endless_kernel(_house, lodger):
    lodger.do("spin")


def await_endless_kernel(_house, lodger):
    lodger.do("spin")
    assert lodger.ask("wait")[0] == TIMEOUT


def exhaust_quota(_house, lodger):
    for order in ("pin", "allocate") * 8:
        if result := lodger.ask(order, 30)[0]:
            assert result == OUT_OF_MEMORY
            return
    raise AssertionError("the quota did not hold")


HARMS = (kill_client, kill_worker, stop_worker, store_wildly, abandon_endless_kernel, await_endless_kernel, exhaust_quota)


def harm_one(house, chance, harm):
    # A CPU driver compiles within the first launch, so only endless kernels can bear a short timeout.
    lodger = house.lodger("eve" if harm is await_endless_kernel else "dan", "--backend", chance.choice(BACKENDS))
    # Workers that are still ending may hold the quota.
    while (answer := lodger.ask("start"))[0] == OUT_OF_MEMORY:
        time.sleep(0.1)
    lodger.check(answer)
    harm(house, lodger)
    lodger.close()


def gather(house, chance, count):
    crowd = [house.lodger(chance.choice(("ann", "bob", "cat")), "--backend", BACKENDS[i % 4 == 3]) for i in range(count)]
    for order in ("start", "build", "walk 2"):
        for lodger in crowd:
            lodger.tell(order)
        for lodger in crowd:
            lodger.check(lodger.hear())
    assert len(house.status()["contexts"]) == count
    return crowd


def footprint(house):
    """The daemon's descriptors, mappings of workers' pages, and resident KiB, once no context is left."""
    eventually(lambda: not house.workers())
    status = house.status()
    assert not status["contexts"]
    assert not any(each[key] for each in status["tenants"] for key in ("contexts", "device_bytes", "host_bytes"))
    assert not any(each["used_bytes"] for each in status["devices"])
    time.sleep(0.3)
    process = Path(f"/proc/{house.daemon.pid}")
    return (len(os.listdir(process / "fd")), (process / "maps").read_text().count("telewarp-page"),
            int(re.search(r"RssAnon:\s+(\d+)", (process / "status").read_text())[1]))


def storm(house, chance, given):
    crowd = gather(house, chance, given.clients)
    for lodger in crowd[:4]:
        lodger.tell("walk", 0, 20_000)
    done, end = collections.Counter(), time.monotonic() + given.seconds
    while len(done) < len(HARMS) or time.monotonic() < end:
        for harm in chance.sample(HARMS, len(HARMS)):
            # An endless kernel is ended only while another tenant wants the device.
            harm_one(house, chance, harm)
            done[harm.__name__] += 1
            chance.choice(crowd[4:]).do("walk", 1)
            time.sleep(given.pause)
    walks = sum(lodger.stop_walking() for lodger in crowd[:4]) + sum(lodger.do("walk", 1)[0] for lodger in crowd[4:])
    for lodger in crowd:
        lodger.close()
    print(f"{given.clients} bystanders, {walks} right results, beside {dict(done)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build")
    parser.add_argument("--clients", type=int, default=100, help="5 or more")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--pause", type=float, default=0, help="seconds after each harm")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    with House(given.build, "--warm", "0", state=given.build / "tests/state/chaos", ann="weight = 3",
               bob="priority = high", dan="memory = 200M", eve="kernel_timeout = 50ms") as house:
        if os.geteuid() or house.has_gpu() or not house.status()["is_sandboxed"]:
            print("Skipped: it needs root and the sandbox, and would harm a real GPU's other users")
            return SKIPPED
        before = footprint(house)
        storm(house, random.Random(given.seed), given)
        after = footprint(house)
        print(f"descriptors, pages and KiB: {before} before, {after} after")
        # Under AddressSanitizer freed memory stays resident, and its own check finds leaks at the daemon's end.
        is_sanitized = "libasan" in Path(f"/proc/{house.daemon.pid}/maps").read_text()
        assert after[:2] == before[:2] and (is_sanitized or after[2] < before[2] + 1024)
    return 0


sys.exit(main())
