// The rest of what NVIDIA's libcublas exports.
#include "client_libs/blas/call.h"

#define ONE(name) TW_REFUSAL(cublas##name, CUBLAS_STATUS_NOT_SUPPORTED)
#define BOTH(name) ONE(name) ONE(name##_64)
#define REALS(SIZES, name) SIZES(S##name) SIZES(D##name)
#define COMPLEXES(SIZES, name) SIZES(C##name) SIZES(Z##name)
#define ALL(SIZES, name) REALS(SIZES, name) COMPLEXES(SIZES, name)

// clang-format off
ALL(BOTH, tbsv_v2) ALL(BOTH, tpmv_v2) ALL(BOTH, tpsv_v2)

ALL(ONE, axpy) ALL(ONE, bdmm) ALL(ONE, copy) ALL(ONE, gbmv) ALL(ONE, gemm) ALL(ONE, gemv) ALL(ONE, rot)
ALL(ONE, rotg) ALL(ONE, rotg_v2) ALL(ONE, scal) ALL(ONE, swap) ALL(ONE, symm) ALL(ONE, syr2k) ALL(ONE, syrk)
ALL(ONE, tbmv) ALL(ONE, tbsv) ALL(ONE, tpmv) ALL(ONE, tpsv) ALL(ONE, tpttr) ALL(ONE, trmm) ALL(ONE, trmv)
ALL(ONE, trsm) ALL(ONE, trsv) ALL(ONE, trttp)

REALS(BOTH, gemmGroupedBatched) REALS(BOTH, rotm_v2) REALS(BOTH, spmv_v2) REALS(BOTH, spr2_v2)
REALS(BOTH, spr_v2)

REALS(ONE, asum) REALS(ONE, dot) REALS(ONE, ger) REALS(ONE, nrm2) REALS(ONE, rotm) REALS(ONE, rotmg)
REALS(ONE, rotmg_v2) REALS(ONE, sbmv) REALS(ONE, spmv) REALS(ONE, spr) REALS(ONE, spr2) REALS(ONE, symv)
REALS(ONE, syr) REALS(ONE, syr2)

COMPLEXES(BOTH, hpmv_v2) COMPLEXES(BOTH, hpr2_v2) COMPLEXES(BOTH, hpr_v2)

COMPLEXES(ONE, dotc) COMPLEXES(ONE, dotu) COMPLEXES(ONE, gerc) COMPLEXES(ONE, geru) COMPLEXES(ONE, hbmv)
COMPLEXES(ONE, hemm) COMPLEXES(ONE, hemv) COMPLEXES(ONE, her) COMPLEXES(ONE, her2) COMPLEXES(ONE, her2k)
COMPLEXES(ONE, herk) COMPLEXES(ONE, hpmv) COMPLEXES(ONE, hpr) COMPLEXES(ONE, hpr2)

BOTH(AsumEx) BOTH(Cherk3mEx) BOTH(CherkEx) BOTH(CopyEx) BOTH(Csyrk3mEx) BOTH(CsyrkEx)
BOTH(GemmGroupedBatchedEx) BOTH(HSHgemvBatched) BOTH(HSHgemvStridedBatched) BOTH(HSSgemvBatched)
BOTH(HSSgemvStridedBatched) BOTH(IamaxEx) BOTH(IaminEx) BOTH(RotEx) BOTH(RotmEx) BOTH(SwapEx)
BOTH(TSSgemvBatched) BOTH(TSSgemvStridedBatched) BOTH(TSTgemvBatched) BOTH(TSTgemvStridedBatched)

ONE(Alloc) ONE(Csrot) ONE(Csscal) ONE(Dzasum) ONE(Dznrm2) ONE(Free) ONE(GetBackdoor)
ONE(GetEmulationSpecialValuesSupport) ONE(GetEnvironmentMode) ONE(GetError)
ONE(GetFixedPointEmulationMantissaBitCountPointer) ONE(GetFixedPointEmulationMantissaBitOffset)
ONE(GetFixedPointEmulationMantissaControl) ONE(GetFixedPointEmulationMaxMantissaBitCount)
ONE(GetLoggerCallback) ONE(Icamax) ONE(Icamin) ONE(Idamax) ONE(Idamin) ONE(Init) ONE(Isamax) ONE(Isamin)
ONE(Izamax) ONE(Izamin) ONE(LoggerConfigure) ONE(RotgEx) ONE(RotmgEx) ONE(Scasum) ONE(Scnrm2) ONE(SetBackdoor)
ONE(SetBackdoorEx) ONE(SetEmulationSpecialValuesSupport) ONE(SetEnvironmentMode)
ONE(SetFixedPointEmulationMantissaBitCountPointer) ONE(SetFixedPointEmulationMantissaBitOffset)
ONE(SetFixedPointEmulationMantissaControl) ONE(SetFixedPointEmulationMaxMantissaBitCount) ONE(SetKernelStream)
ONE(SetLoggerCallback) ONE(Shutdown) ONE(Uint8gemmBias) ONE(Xerbla) ONE(XtCgemm) ONE(XtChemm) ONE(XtCher2k)
ONE(XtCherk) ONE(XtCherkx) ONE(XtCreate) ONE(XtCspmm) ONE(XtCsymm) ONE(XtCsyr2k) ONE(XtCsyrk) ONE(XtCsyrkx)
ONE(XtCtrmm) ONE(XtCtrsm) ONE(XtDestroy) ONE(XtDeviceSelect) ONE(XtDgemm) ONE(XtDspmm) ONE(XtDsymm)
ONE(XtDsyr2k) ONE(XtDsyrk) ONE(XtDsyrkx) ONE(XtDtrmm) ONE(XtDtrsm) ONE(XtGetBlockDim) ONE(XtGetNumBoards)
ONE(XtGetPinningMemMode) ONE(XtMaxBoards) ONE(XtSetBlockDim) ONE(XtSetCpuRatio) ONE(XtSetCpuRoutine)
ONE(XtSetPinningMemMode) ONE(XtSgemm) ONE(XtSspmm) ONE(XtSsymm) ONE(XtSsyr2k) ONE(XtSsyrk) ONE(XtSsyrkx)
ONE(XtStrmm) ONE(XtStrsm) ONE(XtZgemm) ONE(XtZhemm) ONE(XtZher2k) ONE(XtZherk) ONE(XtZherkx) ONE(XtZspmm)
ONE(XtZsymm) ONE(XtZsyr2k) ONE(XtZsyrk) ONE(XtZsyrkx) ONE(XtZtrmm) ONE(XtZtrsm) ONE(Zdrot) ONE(Zdscal)
