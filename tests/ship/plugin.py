"""The device plugin, with a real daemon and a mock kubelet, and the chart's templates."""

import base64
import importlib
import json
import queue
import subprocess
import sys
import unittest

from house import LAUNCH_FAILED, OUT_OF_MEMORY, eventually
from kit import SOURCE, Case, attempt, run

CHART = SOURCE / "deploy/kubernetes/telewarp"
RESOURCE = "telewarp.internal/memory-gib"


class Plugin(Case):
    def setUp(self):
        self.prefix = self.install()
        self.program = self.prefix / "share/telewarp/device-plugin"
        sys.path.insert(0, str(self.program))
        self.api = importlib.import_module("kubelet")

    def test_preference(self):
        prefer = importlib.import_module("node").prefer
        free = [f"{device}/{number}" for device, count in (("a", 4), ("b", 2), ("c", 3)) for number in range(count)]
        for required, count, devices in (([], 1, "b"), ([], 3, "ccc"), ([], 6, "aaaabb"), (["a/3"], 2, "aa")):
            chosen = prefer(free, required, count)
            self.assertEqual("".join(sorted(unit[0] for unit in set(chosen))), devices)
            self.assertLessEqual(set(required), set(chosen))

    def start_kubelet(self):
        self.registrations = queue.Queue()
        nothing = self.api.MESSAGES["Nothing"]()
        kubelet = self.api.serve(self.root / "device-plugins/kubelet.sock", "v1beta1.Registration", {
            "Register": ("Registration", lambda request, _: self.registrations.put(request) or nothing)}, {})
        self.addCleanup(kubelet.stop, None)
        return kubelet

    def start_daemon(self):
        self.daemon = self.start(self.prefix / "bin/telewarpd", "--socket", self.node / "telewarp.sock", "--config",
                                 self.node / "telewarp.ini", "--state-dir", self.node / "state", "--backend", "opencl",
                                 "--warm", "0", stderr=subprocess.DEVNULL)

    def start_node(self):
        self.root = self.folder()
        self.node, self.settings, self.log = self.root / "node", self.root / "settings.ini", self.root / "log"
        (self.root / "device-plugins").mkdir()
        self.settings.write_text("nonsense")
        command = [sys.executable, "-B", self.program, "--folder", self.node, "--settings", self.settings,
                   "--kubelet", self.root, "--use-cpu", "--memory-percent", "75", "--interval", "0.1"]
        run(*command, "--prepare")
        self.start(*command, stderr=self.enterContext(open(self.log, "w")))
        self.settings.write_bytes(b"\xef\xbb\xbf[daemon]\r\ndevice_memory = 4G")
        eventually(lambda: b"4G" in (self.node / "telewarp.ini").read_bytes())
        self.start_daemon()

    def call(self, method, kind, reply_kind, **fields):
        return self.api.call(self.socket, f"/v1beta1.DevicePlugin/{method}", self.api.MESSAGES[kind](**fields), reply_kind)

    def await_offer(self, health):
        with self.api.grpc.insecure_channel(f"unix:{self.socket}") as channel:
            watch = channel.unary_stream("/v1beta1.DevicePlugin/ListAndWatch", bytes, self.api.MESSAGES["Offer"].FromString)
            return next([unit.id for unit in offer.units] for offer in watch(b"", timeout=200)
                        if {unit.health for unit in offer.units} == {health})

    def allocate(self, units):
        (edit,) = self.call("Allocate", "UnitsOfContainers", "Edits", containers=[{"ids": units}]).containers
        mounts = {mount.inside: mount.outside for mount in edit.mounts if mount.is_read_only}
        self.assertEqual(edit.variables["TELEWARP_SERVER"], "unix:/run/telewarp/telewarp.sock")
        self.assertEqual(mounts["/usr/local/nvidia/lib64"], str(self.node / "client/lib/telewarp"))
        return mounts["/run/telewarp"] + "/telewarp.sock"

    def start_container(self, units):
        socket = self.allocate(units)
        self.call("PreStartContainer", "Units", "Nothing", ids=units)
        lodger = self.lodger_at(socket)
        lodger.do("start")
        return lodger

    def test_a_nodes_life(self):
        self.start_node()
        kubelet = self.start_kubelet()
        registration = self.registrations.get(timeout=60)
        self.assertEqual((registration.resource, registration.options.wants_pre_start), (RESOURCE, True))
        self.socket = self.root / "device-plugins" / registration.endpoint
        units = self.await_offer("Healthy")
        self.assertEqual(len(units), 3)

        small, large = self.start_container(units[:1]), self.start_container(units[1:])
        self.assertEqual([each.do("measure")[1] for each in (small, large)], [1024, 2048])
        self.assertEqual(small.ask("allocate", 1025)[0], OUT_OF_MEMORY)

        # An init container outlives the allocation of its units to the next container, but not that one's start.
        self.allocate(units[:1])
        small.do("allocate", 1)
        self.start_container(units[:1])
        eventually(lambda: small.ask("allocate", 1)[0] == LAUNCH_FAILED)
        large.do("allocate", 1)
        self.assertEqual(len(list((self.node / "telewarp.sock.d").iterdir())), 2)

        self.settings.write_text("[default]\nmemroy = 1G\n")
        eventually(lambda: 'line 2: there is no setting "memroy"' in self.log.read_text())
        self.start_container(units[:1])

        self.daemon.kill()
        self.await_offer("Unhealthy")
        self.start_daemon()
        self.await_offer("Healthy")
        survivor = self.lodger_at(self.allocate(units[1:]))
        survivor.do("start")
        self.assertEqual(survivor.do("measure")[1], 2048)

        kubelet.stop(None).wait()
        self.socket.unlink()
        self.start_kubelet()
        self.registrations.get(timeout=60)
        self.assertEqual(self.await_offer("Healthy"), units)


class Chart(Case):
    def test_templates(self):
        self.need("helm")
        yaml = importlib.import_module("yaml")
        run("helm", "lint", "--strict", CHART, "--set", "image=x")
        self.assertIn("set image", attempt("helm", "template", CHART).stderr)
        self.assertIn("Bad_Name", attempt("helm", "template", CHART, "--set", "image=x,remoteTenants.Bad_Name.namespace=a").stderr)
        tenants = json.dumps({"batch": {"namespace": "jobs", "settings": {"memory": "4G", "weight": 2}}})
        text = run("helm", "template", "tw", CHART, "--set", "image=x,podMonitor=true", "--set-json", f"remoteTenants={tenants}")
        made = {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text)}
        self.assertIn(("PodMonitor", "tw"), made)
        self.assertEqual(made["Secret", "tw-batch"]["metadata"]["namespace"], "jobs")

        prefix = self.install()
        version = run(prefix / "bin/telewarp", "--version").split()[1]
        self.assertEqual(yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"], version)
        # The programs accept what the chart gives them.
        daemon, _ = made["DaemonSet", "tw"]["spec"]["template"]["spec"]["containers"]
        run(prefix / "bin/telewarpd", *daemon["args"], "--version")
        (prefix / "keys").mkdir()
        (prefix / "keys/batch.key").write_bytes(base64.b64decode(made["Secret", "tw"]["data"]["batch.key"]))
        url = run(prefix / "bin/telewarp", "token", "show", "batch", "--state-dir", prefix, "--address",
                  "tw.default.svc.cluster.local:7463")
        self.assertEqual(url.strip(), base64.b64decode(made["Secret", "tw-batch"]["data"]["TELEWARP_SERVER"]).decode())


unittest.main()
