// The part of NVML's ABI that we implement. A test holds it against NVIDIA's header.
#ifndef TW_CLIENT_LIBS_NVML_ABI_H
#define TW_CLIENT_LIBS_NVML_ABI_H

// The texts are those that scripts look for.
#define TW_NVML_ERRORS(X)                        \
    X(UNINITIALIZED, 1, "Uninitialized")         \
    X(INVALID_ARGUMENT, 2, "Invalid Argument")   \
    X(NOT_SUPPORTED, 3, "Not Supported")         \
    X(NOT_FOUND, 6, "Not Found")                 \
    X(INSUFFICIENT_SIZE, 7, "Insufficient Size") \
    X(DRIVER_NOT_LOADED, 9, "Driver Not Loaded") \
    X(GPU_IS_LOST, 15, "GPU is lost")            \
    X(ARGUMENT_VERSION_MISMATCH, 25, "Argument Version Mismatch")

typedef enum nvmlReturn_t {
    NVML_SUCCESS = 0,
#define X(name, number, text) NVML_ERROR_##name = number,
    TW_NVML_ERRORS(X)
#undef X
} nvmlReturn_t;

enum {
    NVML_COMPUTEMODE_DEFAULT = 0,
    NVML_FEATURE_ENABLED = 1,
};

typedef struct nvmlDevice_st *nvmlDevice_t;

typedef struct nvmlPciInfo_t {
    char busIdLegacy[16];
    unsigned domain, bus, device, pciDeviceId, pciSubSystemId;
    char busId[32];
} nvmlPciInfo_t;

typedef struct nvmlUtilization_t {
    unsigned gpu, memory;
} nvmlUtilization_t;

typedef struct nvmlMemory_t {
    unsigned long long total, free, used;
} nvmlMemory_t;

typedef struct nvmlMemory_v2_t {
    unsigned version;
    unsigned long long total, reserved, free, used;
} nvmlMemory_v2_t;

typedef struct nvmlProcessInfo_v1_t {
    unsigned pid;
    unsigned long long usedGpuMemory;
} nvmlProcessInfo_v1_t;

typedef struct nvmlProcessInfo_t {
    unsigned pid;
    unsigned long long usedGpuMemory;
    unsigned gpuInstanceId, computeInstanceId;
} nvmlProcessInfo_t;

typedef struct nvmlProcessUtilizationSample_t {
    unsigned pid;
    unsigned long long timeStamp;
    unsigned smUtil, memUtil, encUtil, decUtil;
} nvmlProcessUtilizationSample_t;

// Those that our nvidia-smi calls.
const char *nvmlErrorString(nvmlReturn_t result);
nvmlReturn_t nvmlInit_v2(void);
nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned room);
nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int *version);
nvmlReturn_t nvmlSystemGetProcessName(unsigned pid, char *text, unsigned room);
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count);
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device);
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device);
nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *text, nvmlDevice_t *device);
nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *result);
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *text, unsigned room);
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *text, unsigned room);
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci);
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor);
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory);
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates);
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_t *processes);

#endif
