/* A CUDA driver and an NVRTC that do nothing, so that a launch costs only what the runtime adds. */

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define NOTHING(name) \
    int name(void) { return 0; }
/* It writes `value` through its first parameter. */
#define GIVES(name, type, value) \
    int name(type *out) { return *out = value, 0; }

NOTHING(cuInit) NOTHING(cuDevicePrimaryCtxRelease_v2) NOTHING(cuCtxPushCurrent_v2)
NOTHING(cuCtxPopCurrent_v2) NOTHING(cuCtxEnablePeerAccess) NOTHING(cuDeviceCanAccessPeer)
NOTHING(cuMemFree_v2) NOTHING(cuMemHostRegister_v2) NOTHING(cuMemHostUnregister)
NOTHING(cuMemcpyHtoDAsync_v2) NOTHING(cuMemcpyDtoHAsync_v2) NOTHING(cuMemcpyDtoDAsync_v2)
NOTHING(cuMemcpyAsync) NOTHING(cuMemcpy2DAsync_v2) NOTHING(cuStreamDestroy_v2)
NOTHING(cuStreamSynchronize) NOTHING(cuStreamWaitEvent) NOTHING(cuEventDestroy_v2)
NOTHING(cuEventRecord) NOTHING(cuEventSynchronize) NOTHING(cuModuleUnload) NOTHING(cuLaunchKernel)
NOTHING(cuGetErrorName) NOTHING(nvrtcDestroyProgram) NOTHING(nvrtcCompileProgram)

GIVES(cuDriverGetVersion, int, 13000) GIVES(cuDeviceGetCount, int, 1) GIVES(cuDeviceGet, int, 0)
GIVES(cuDeviceTotalMem_v2, size_t, 1ul << 34) GIVES(cuMemGetInfo_v2, size_t, 1ul << 34)
GIVES(cuDevicePrimaryCtxRetain, uintptr_t, 1) GIVES(cuMemAlloc_v2, uintptr_t, 1ul << 40)
GIVES(cuStreamCreate, uintptr_t, 1) GIVES(cuEventCreate, uintptr_t, 1)
GIVES(cuEventElapsedTime, float, 0.002f) GIVES(cuModuleLoadData, uintptr_t, 1)
GIVES(cuModuleGetFunction, uintptr_t, 1) GIVES(cuFuncGetAttribute, int, 1024)
GIVES(nvrtcGetNumSupportedArchs, int, 1) GIVES(nvrtcGetSupportedArchs, int, 90)
GIVES(nvrtcCreateProgram, uintptr_t, 1)

int cuDeviceGetName(char *name) { return strcpy(name, "null"), 0; }
int cuMemHostAlloc(void **start, size_t bytes) { return *start = calloc(1, bytes), 0; }
int cuMemFreeHost(void *start) { return free(start), 0; }
int nvrtcVersion(int *major, int *minor) { return *major = 13, *minor = 0, 0; }
int nvrtcGetCUBINSize(void *program, size_t *size) { return (void)program, *size = 1, 0; }
int nvrtcGetCUBIN(void *program, char *image) { return (void)program, *image = 0, 0; }

/* The compute capability is 9.0, and every limit is generous. */
int cuDeviceGetAttribute(int *value, int attribute) {
    return *value = attribute == 75 ? 9 : attribute == 76 ? 0 : 65535, 0;
}
