// The rest of cuBLASLt's documented calls.
#include "client_libs/blas/call.h"

#define ONE(name) TW_REFUSAL(cublasLt##name, CUBLAS_STATUS_NOT_SUPPORTED)

// clang-format off
ONE(EmulationDescCreate) ONE(EmulationDescDestroy) ONE(EmulationDescGetAttribute)
ONE(EmulationDescInit_internal) ONE(EmulationDescSetAttribute) ONE(HeuristicsCacheGetCapacity)
ONE(HeuristicsCacheSetCapacity) ONE(LoggerForceDisable) ONE(LoggerOpenFile) ONE(LoggerSetCallback)
ONE(LoggerSetFile) ONE(LoggerSetLevel) ONE(LoggerSetMask) ONE(MatmulAlgoCapGetAttribute)
ONE(MatmulAlgoConfigGetAttribute) ONE(MatmulAlgoConfigSetAttribute) ONE(MatmulAlgoGetIds) ONE(MatmulAlgoInit)
ONE(DisableCpuInstructionsSetMask)
