// The rest of cuFFT: callbacks, several GPUs and the properties of plans.
#include "client_libs/fft/plan.h"

#define ONE(name) TW_REFUSAL(cufft##name, CUFFT_NOT_SUPPORTED)

// clang-format off
ONE(Debug) ONE(GetPlanPropertyInt64) ONE(ResetPlanProperty) ONE(SetPlanPropertyInt64) ONE(XtClearCallback)
ONE(XtExecDescriptor) ONE(XtExecDescriptorC2C) ONE(XtExecDescriptorC2R) ONE(XtExecDescriptorD2Z)
ONE(XtExecDescriptorR2C) ONE(XtExecDescriptorZ2D) ONE(XtExecDescriptorZ2Z) ONE(XtFree) ONE(XtMakePlanGuru64)
ONE(XtMalloc) ONE(XtMemcpy) ONE(XtQueryPlan) ONE(XtSetCallback) ONE(XtSetCallbackSharedSize) ONE(XtSetGPUs)
ONE(XtSetJITCallback) ONE(XtSetWorkArea) ONE(XtSetWorkAreaPolicy)
