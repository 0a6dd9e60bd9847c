"""NVML through NVIDIA's own Python bindings, and our nvidia-smi. The program has a limit of 1 GiB."""

import os
import subprocess
import sys
import unittest
from ctypes import c_int, create_string_buffer

import pynvml as nv
from device import cuda, made

MIB = 1 << 20
nv.nvmlInit()
gpu = nv.nvmlDeviceGetHandleByIndex(0)


def smi(*arguments, status=0):
    done = subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == status, done
    return done.stderr if status else done.stdout


def cuda_text(function):
    text = create_string_buffer(256)
    function(text, 256, 0)
    return text.value.decode()


class Nvml(unittest.TestCase):
    def test_devices_are_cudas(self):
        self.assertEqual(nv.nvmlDeviceGetCount(), made(cuda.DeviceGetCount, kind=c_int).value)
        self.assertEqual(nv.nvmlDeviceGetName(gpu), cuda_text(cuda.DeviceGetName)[:63])
        self.assertEqual(nv.nvmlDeviceGetCudaComputeCapability(gpu), (8, 0))
        self.assertEqual(nv.nvmlSystemGetCudaDriverVersion(), made(cuda.DriverGetVersion, kind=c_int).value)
        for other in (
            nv.nvmlDeviceGetHandleByPciBusId(cuda_text(cuda.DeviceGetPCIBusId)),
            nv.nvmlDeviceGetHandleByPciBusId(nv.nvmlDeviceGetPciInfo(gpu).busId),
            nv.nvmlDeviceGetHandleByUUID(nv.nvmlDeviceGetUUID(gpu)),
        ):
            self.assertEqual(nv.nvmlDeviceGetIndex(other), 0)

    def test_quota_use_and_processes(self):
        before = nv.nvmlDeviceGetMemoryInfo(gpu).used
        self.addCleanup(cuda.MemFree_v2, made(cuda.MemAlloc_v2, 200 * MIB))
        memory = nv.nvmlDeviceGetMemoryInfo(gpu, nv.nvmlMemory_v2)
        self.assertEqual((memory.total, memory.used + memory.free), (1024 * MIB,) * 2)
        self.assertAlmostEqual(memory.used - before, 200 * MIB, delta=8 * MIB)
        processes = nv.nvmlDeviceGetComputeRunningProcesses(gpu)
        self.assertEqual([(each.pid, each.usedGpuMemory) for each in processes], [(os.getpid(), memory.used)])
        self.assertEqual([each.pid for each in nv.nvmlDeviceGetProcessUtilization(gpu, 0)], [os.getpid()])
        self.assertEqual(
            smi("--query-compute-apps=pid,used_memory", "--format=csv,noheader"),
            f"{os.getpid()}, {memory.used // MIB} MiB\n",
        )
        self.assertRegex(smi(), rf"(?s)CUDA Version: 13\.\d.*/ 1024MiB.*pid {os.getpid()}")

    def test_errors(self):
        self.assertRaises(nv.NVMLError_NotSupported, nv.nvmlDeviceGetFanSpeed, gpu)
        self.assertRaises(nv.NVMLError_InvalidArgument, nv.nvmlDeviceGetHandleByIndex, 99)
        self.assertRaises(nv.NVMLError_NotFound, nv.nvmlDeviceGetHandleByUUID, "GPU-none")

    def test_it_sees_hidden_devices_and_leaves_cuda_to_a_child(self):
        script = """import ctypes, os, pynvml
pynvml.nvmlInit()
assert pynvml.nvmlDeviceGetCount()
del os.environ["CUDA_VISIBLE_DEVICES"]
if not os.fork():
    os._exit(ctypes.CDLL("libcuda.so.1").cuInit(0))
assert not os.wait()[1]"""
        subprocess.run([sys.executable, "-c", script], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True)

    def test_smi_queries(self):
        uuid = nv.nvmlDeviceGetUUID(gpu)
        self.assertEqual(smi("-L", "-i", "0"), f"GPU 0: {nv.nvmlDeviceGetName(gpu)} (UUID: {uuid})\n")
        self.assertEqual(
            smi("--query-gpu=index, Compute_Cap,memory.total,temperature.gpu", "--format=csv", "--id", uuid),
            "index, Compute_Cap, memory.total [MiB], temperature.gpu\n0, 8.0, 1024 MiB, [N/A]\n",
        )
        line = smi("-i0", "--query-gpu", "name,memory.total", "--format=csv,noheader,nounits")
        self.assertEqual(line.split(", ")[1:], ["1024\n"])

    def test_smi_names_what_is_wrong(self):
        self.assertIn("'colour'", smi("--query-gpu=colour", status=2))
        self.assertIn("'xml'", smi("--query-gpu=name", "--format=xml", status=2))
        self.assertIn("Not Found", smi("-L", "-i", "99", status=6))


if __name__ == "__main__":
    unittest.main()
