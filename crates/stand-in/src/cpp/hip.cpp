// AMD's runtime API. Each definition must match its declaration in the header.

#include <cstdio>
#include <cstring>
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

#include "gpu.h"

using namespace gpu;

namespace {

constexpr const char *ARCHITECTURES[] = {"gfx90a:sramecc+:xnack-", "gfx1100"};

thread_local int selected = 0;
thread_local hipError_t last_error = hipSuccess;

int current() { return FIRST_HIP + selected; }

int valid(int device) {
  require(unsigned(device) < PER_MAKER, "there is no such device");
  return device;
}

void *named(hipStream_t stream) {
  if (!stream) return default_stream(current(), Default::Legacy);
  return stream == hipStreamPerThread ? default_stream(current(), Default::PerThread) : stream;
}

hipError_t fail(hipError_t status) { return last_error = status; }

hipError_t planned(const char *name) {
  switch (enter(name)) {
    case Failure::None: return hipSuccess;
    case Failure::Once: return fail(hipErrorUnknown);
    case Failure::NoMemory: return fail(hipErrorOutOfMemory);
    default: return crash(FIRST_HIP), fail(hipErrorIllegalAddress);
  }
}

}  // namespace

int gpu::current_hip() { return current(); }

// A failed call does nothing, but one that gives something up does so all the same.
#define MAY_FAIL if (hipError_t failure = planned(__func__)) return failure
#define THEN(...) { MAY_FAIL; __VA_ARGS__; return hipSuccess; }
#define ANYWAY(...) { hipError_t result = planned(__func__); __VA_ARGS__; return result; }
// Another thread may have crashed the GPU meanwhile.
#define STILL_THERE if (is_lost(__func__)) return fail(hipErrorIllegalAddress)
// A GPU that has crashed can still be selected.
#define EVEN_IF_LOST(...) { \
  if (enter(__func__) != Failure::None && !is_lost(__func__)) return fail(hipErrorUnknown); \
  __VA_ARGS__; return hipSuccess; }

extern "C" {

hipError_t hipInit(unsigned flags) THEN(require(flags == 0, "there are no flags"))
hipError_t hipRuntimeGetVersion(int *version) THEN(*version = 60342134)
hipError_t hipGetDeviceCount(int *count) THEN(*count = PER_MAKER)
hipError_t hipDeviceGet(hipDevice_t *device, int number) THEN(*device = valid(number))
hipError_t hipDeviceGetName(char *name, int room, hipDevice_t device)
  THEN(snprintf(name, room, "Stand-in %s", ARCHITECTURES[valid(device)]))
hipError_t hipDeviceTotalMem(size_t *bytes, hipDevice_t device) THEN(valid(device); *bytes = total_bytes())

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) THEN(
  memset(properties, 0xa5, sizeof *properties);
  strcpy(properties->gcnArchName, ARCHITECTURES[valid(device)]);
  properties->sharedMemPerBlock = SHARED_BYTES;
  memcpy(properties->maxThreadsDim, &MAX_SIZE, sizeof MAX_SIZE);
  memcpy(properties->maxGridSize, &MAX_GROUPS, sizeof MAX_GROUPS))

hipError_t hipGetDevice(int *device) EVEN_IF_LOST(*device = selected)
hipError_t hipSetDevice(int device) EVEN_IF_LOST(selected = valid(device))

hipError_t hipMemGetInfo(size_t *free, size_t *total) THEN(*free = free_bytes(current()); *total = total_bytes())
hipError_t hipMalloc(void **start, size_t bytes)
  THEN(if (!(*start = allocate(current(), Space::Device, bytes))) return fail(hipErrorOutOfMemory))
hipError_t hipFree(void *start) ANYWAY(gpu::free(current(), Space::Device, start))
hipError_t hipHostMalloc(void **start, size_t bytes, unsigned flags)
  THEN(require(flags == hipHostMallocDefault, "the flags are unknown"); *start = allocate(current(), Space::Pinned, bytes))
hipError_t hipHostFree(void *start) ANYWAY(gpu::free(current(), Space::Pinned, start))

hipError_t hipHostRegister(void *start, size_t bytes, unsigned flags) THEN(
  require(flags == hipHostRegisterPortable, "the flags are unknown");
  if (!lock_pages(current(), start, bytes)) return fail(hipErrorHostMemoryAlreadyRegistered))
hipError_t hipHostUnregister(void *start) ANYWAY(unlock_pages(current(), start))

// Only the second GPU reaches the first.
hipError_t hipDeviceCanAccessPeer(int *can, int device, int peer) THEN(*can = valid(device) > valid(peer))
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) THEN(
  require(flags == 0 && selected > valid(peer), "the GPU cannot reach that peer");
  if (!enable_peer(current(), FIRST_HIP + peer)) return fail(hipErrorPeerAccessAlreadyEnabled))

hipError_t hipPointerGetAttribute(void *value, hipPointer_attribute attribute, hipDeviceptr_t address) THEN(
  require(attribute == HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, "the attribute is unknown");
  int device = allocation_of(address).device;
  if (device < FIRST_HIP) return fail(hipErrorInvalidValue);
  *(int *)value = device - FIRST_HIP)

hipError_t hipMemGetAddressRange(hipDeviceptr_t *start, size_t *bytes, hipDeviceptr_t address) THEN(
  Allocation found = allocation_of(address);
  if (found.device < FIRST_HIP) return fail(hipErrorNotFound);
  *start = hipDeviceptr_t(found.start);
  *bytes = found.bytes)

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void *from, size_t bytes, hipStream_t stream)
  THEN(copy_row(current(), Space::Device, to, Space::Pinned, from, bytes, named(stream)))
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t bytes, hipStream_t stream)
  THEN(copy_row(current(), Space::Pinned, to, Space::Device, from, bytes, stream))
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes, hipStream_t stream)
  THEN(copy_row(current(), Space::Device, to, Space::Reached, from, bytes, stream))

hipError_t hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                            size_t height, hipMemcpyKind kind, hipStream_t stream) {
  MAY_FAIL;
  bool up = kind == hipMemcpyHostToDevice, down = kind == hipMemcpyDeviceToHost;
  require(up || down || kind == hipMemcpyDeviceToDevice || kind == hipMemcpyDefault, "the direction is unknown");
  Side target{down ? Space::Pinned : Space::Device, to, to_pitch};
  Side source{up ? Space::Pinned : kind == hipMemcpyDefault ? Space::Reached : Space::Device, from, from_pitch};
  return copy(current(), target, source, width, height, stream) ? hipSuccess : fail(hipErrorInvalidPitchValue);
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags)
  THEN(*stream = hipStream_t(create_stream(current(), flags == hipStreamNonBlocking)))
hipError_t hipStreamDestroy(hipStream_t stream) ANYWAY(destroy_stream(current(), stream))
hipError_t hipStreamSynchronize(hipStream_t stream) THEN(wait_for_stream(current(), stream); STILL_THERE)
hipError_t hipDeviceSynchronize() THEN(wait_for_device(current()); STILL_THERE)

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags)
  THEN(*event = hipEvent_t(create_event(current(), flags & hipEventBlockingSync, !(flags & hipEventDisableTiming))))
hipError_t hipEventDestroy(hipEvent_t event) ANYWAY(destroy_event(current(), event))
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) THEN(record(current(), event, named(stream)))
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags)
  THEN(require(flags == 0, "the flags are unknown"); follow_event(current(), stream, event))
hipError_t hipEventSynchronize(hipEvent_t event) THEN(wait_for_event(current(), event); STILL_THERE)
hipError_t hipEventElapsedTime(float *time, hipEvent_t began, hipEvent_t ended)
  THEN(*time = milliseconds(current(), began, ended))

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) THEN(
  if (target_of(image) != ARCHITECTURES[selected]) return fail(hipErrorNoBinaryForGpu);
  *module = hipModule_t(load(current(), image)))
hipError_t hipModuleUnload(hipModule_t module) ANYWAY(unload(current(), module))
hipError_t hipModuleGetFunction(hipFunction_t *found, hipModule_t module, const char *name)
  THEN(if (!(*found = hipFunction_t(function(current(), module, name)))) return fail(hipErrorNotFound))

hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attribute, hipFunction_t function) THEN(
  check_function(current(), function);
  bool is_threads = attribute == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
  require(is_threads || attribute == HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, "the attribute is unknown");
  *value = is_threads ? MAX_THREADS : 0)

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z, unsigned width,
                                 unsigned height, unsigned depth, unsigned shared_bytes, hipStream_t stream,
                                 void **parameters, void **extra) {
  MAY_FAIL;
  require(!parameters && !shared_bytes, "only a buffer of arguments is known");
  require(!extra || (extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == HIP_LAUNCH_PARAM_BUFFER_SIZE &&
                     extra[4] == HIP_LAUNCH_PARAM_END), "the options are malformed");
  require(1ul * x * width >> 32 == 0, "a dimension has 2^32 items");
  launch(current(), function, {x, y, z}, {width, height, depth}, extra ? extra[1] : "", extra ? *(size_t *)extra[3] : 0, stream);
  return hipSuccess;
}

const char *hipGetErrorName(hipError_t status) {
  return status == hipErrorOutOfMemory ? "hipErrorOutOfMemory"
       : status == hipErrorIllegalAddress ? "hipErrorIllegalAddress" : "hipErrorUnknown";
}

hipError_t hipGetLastError() {
  hipError_t status = last_error;
  last_error = hipSuccess;
  return status;
}

bool stand_in_hip_thread_is_as_new() { return selected == 0 && last_error == hipSuccess; }
}
