"""The daemon's side of systemd and of containers: a passed socket, notifications, stopping, tenants' sockets."""

import json
import os
import socket
import stat
import subprocess
import unittest
import unittest.mock

from house import LAUNCH_FAILED, NO_DEVICE, OUT_OF_MEMORY, House, eventually
from kit import BUILD, STATE, Case, attempt, run

TELEWARP = BUILD / "bin/telewarp"


class Service(Case):
    def house(self, *options, **settings):
        return self.enterContext(House(BUILD, "--backend", "opencl", "--warm", "0", *options, state=STATE, **settings))

    def activate(self, folder, name):
        listener = self.enterContext(socket.socket(socket.AF_UNIX))
        listener.bind(f"{folder}/socket")
        listener.listen()
        variables = {"LISTEN_FDS": "1", "NOTIFY_SOCKET": f"{folder}/notify", "WATCHDOG_USEC": "60000"}
        return self.start("sh", "-c", 'export LISTEN_PID=$$; exec "$@" 3<&0 </dev/null', "sh", BUILD / "bin/telewarpd",
                          "--socket", folder / name, "--state-dir", STATE, "--backend", "opencl", "--warm", "0",
                          "--stop-timeout", "1min", stdin=listener, stderr=subprocess.PIPE, env=os.environ | variables)

    def test_activation(self):
        folder = self.folder()
        manager = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        manager.bind(f"{folder}/notify")
        manager.settimeout(300)
        daemon = self.activate(folder, "socket")
        # It connects before the daemon is ready.
        client = self.start(TELEWARP, "devices", "--server", f"unix:{folder}/socket", stdout=subprocess.DEVNULL)
        self.assertEqual([manager.recv(99) for _ in range(3)], [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"])
        manager.close()
        self.assertEqual(client.wait(60), 0)
        daemon.terminate()
        self.assertEqual(daemon.wait(60), 0)
        self.assertTrue((folder / "socket").exists(), "the socket is systemd's")

    def test_activation_with_another_socket(self):
        daemon = self.activate(self.folder(), "other")
        self.assertIn(b"ListenStream=", daemon.communicate()[1])
        self.assertEqual(daemon.returncode, 2)

    def test_no_home_is_needed(self):
        homeless = {name: value for name, value in os.environ.items() if "CACHE" not in name} | {"HOME": "/dev/null"}
        self.enterContext(unittest.mock.patch.dict(os.environ, homeless, clear=True))
        self.house().started()

    def stopping(self, limit):
        house = self.house("--stop-timeout", limit)
        lodger = house.started()
        house.daemon.terminate()
        eventually(lambda: "stopping" in house.log())
        return house, lodger

    def test_stop_waits_for_running_programs(self):
        house, lodger = self.stopping("1h")
        lodger.do("allocate", 1)
        newcomer = house.lodger()
        self.assertEqual(newcomer.ask("start")[0], NO_DEVICE)
        self.assertIn("the daemon is stopping", newcomer.said())
        self.assertEqual(len(house.status()["contexts"]), 1)
        lodger.close()
        self.assertEqual(house.daemon.wait(60), 0)

    def test_stop_has_a_limit(self):
        house, lodger = self.stopping("100ms")
        self.assertEqual(house.daemon.wait(60), 0)
        self.assertEqual(lodger.ask("allocate", 1)[0], LAUNCH_FAILED)

    def test_second_signal_does_not_wait(self):
        house, _ = self.stopping("1h")
        house.daemon.terminate()
        self.assertEqual(house.daemon.wait(60), 0)

    def test_tenants_socket(self):
        house = self.house(default="[tenant box-1]\nsocket = yes\nmemory = 64M")
        door = house.folder / "socket.d/box-1/telewarp.sock"
        self.assertEqual([stat.S_IMODE(each.stat().st_mode) for each in (door, *door.parents[:2])], [0o666, 0o755, 0o700])
        lodger = self.lodger_at(door)
        lodger.do("start")
        self.assertEqual(house.context(lodger)["tenant"], "box-1")
        self.assertEqual(lodger.ask("allocate", 100)[0], OUT_OF_MEMORY)
        self.assertIn("only the daemon's owner", attempt(TELEWARP, "reload", "--server", f"unix:{door}").stderr)

        # A socket that cannot be made leaves everything as it was.
        (house.folder / "socket.d/cat").touch()
        house.write(bob="socket = yes", cat="socket = yes")
        self.assertIn("cat is not a folder", house.telewarp("reload").stderr)
        self.assertFalse((house.folder / "socket.d/bob").exists())
        lodger.do("allocate", 1)
        spec = json.loads(run(TELEWARP, "cdi", "--socket", house.folder / "socket"))
        self.assertEqual([device["name"] for device in spec["devices"]], ["box-1"])

        house.write()
        run(*house.command("reload"))
        self.assertFalse(door.parent.exists())
        eventually(lambda: not house.context(lodger))
        self.assertEqual(lodger.ask("allocate", 1)[0], LAUNCH_FAILED)
        self.assertIn("socket was taken away", lodger.said())
        run(*house.command("reload"))
        self.assertNotIn("box-1", [tenant["name"] for tenant in house.status()["tenants"]])
        self.assertIn("socket = yes", attempt(TELEWARP, "cdi", "--socket", house.folder / "socket").stderr)


unittest.main()
