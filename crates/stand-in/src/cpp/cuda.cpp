// NVIDIA's driver API. Each definition must match its declaration in the header.

#include <atomic>
#include <cstdio>
#include <cuda.h>
#include <vector>

#include "gpu.h"

using namespace gpu;

namespace {

// The second is newer than the stand-in NVRTC.
constexpr int CAPABILITIES[] = {90, 107};
// Devices are not their ordinals, and contexts are neither.
constexpr CUdevice FIRST_HANDLE = 70;
constexpr size_t FIRST_CONTEXT = 90;

std::atomic<bool> has_started;
std::atomic<long> references[PER_MAKER];
thread_local std::vector<int> stack;

int current() { return stack.empty() ? NONE : stack.back(); }

int ordinal(CUdevice device) {
  require(has_started, "cuInit has not been called");
  require(unsigned(device - FIRST_HANDLE) < PER_MAKER, "the device is not one that cuDeviceGet gave");
  return device - FIRST_HANDLE;
}

void *named(CUstream stream) {
  if (stream == CU_STREAM_LEGACY) return default_stream(current(), Default::Legacy);
  return stream == CU_STREAM_PER_THREAD ? default_stream(current(), Default::PerThread) : stream;
}

CUresult planned(const char *name) {
  switch (enter(name)) {
    case Failure::None: return CUDA_SUCCESS;
    case Failure::Once: return CUDA_ERROR_UNKNOWN;
    case Failure::NoMemory: return CUDA_ERROR_OUT_OF_MEMORY;
    default: return crash(FIRST_CUDA), CUDA_ERROR_ILLEGAL_ADDRESS;
  }
}

}  // namespace

int gpu::current_cuda() { return current(); }

// A failed call does nothing, but one that gives something up does so all the same.
#define MAY_FAIL if (CUresult failure = planned(__func__)) return failure
#define THEN(...) { MAY_FAIL; __VA_ARGS__; return CUDA_SUCCESS; }
#define ANYWAY(...) { CUresult result = planned(__func__); __VA_ARGS__; return result; }
// Another thread may have crashed the GPU meanwhile.
#define STILL_THERE if (is_lost(__func__)) return CUDA_ERROR_ILLEGAL_ADDRESS

extern "C" {

CUresult cuInit(unsigned flags) THEN(require(flags == 0, "there are no flags"); has_started = true)
CUresult cuDriverGetVersion(int *version) THEN(*version = 13050)
CUresult cuDeviceGetCount(int *count) THEN(ordinal(FIRST_HANDLE); *count = PER_MAKER)
CUresult cuDeviceGet(CUdevice *device, int number) THEN(ordinal(*device = FIRST_HANDLE + number))
CUresult cuDeviceGetName(char *name, int room, CUdevice device)
  THEN(snprintf(name, room, "Stand-in sm_%d", CAPABILITIES[ordinal(device)]))
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) THEN(ordinal(device); *bytes = total_bytes())

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  MAY_FAIL;
  int capability = CAPABILITIES[ordinal(device)];
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X: *value = MAX_SIZE.x; break;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: *value = MAX_SIZE.y; break;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: *value = MAX_SIZE.z; break;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: *value = MAX_GROUPS.x; break;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y: *value = MAX_GROUPS.y; break;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: *value = MAX_GROUPS.z; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: *value = SHARED_BYTES; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability % 10; break;
    default: misuse("the attribute is unknown");
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) THEN(
  references[ordinal(device)]++;
  count("CUDA context", 1);
  *context = CUcontext(FIRST_CONTEXT + ordinal(device)))

CUresult cuDevicePrimaryCtxRelease(CUdevice device) ANYWAY(
  long left = --references[ordinal(device)];
  require(left > 0 || (left == 0 && !has_objects(ordinal(device))), "the context is still in use");
  count("CUDA context", -1))

// A context that has crashed can still be made current.
CUresult cuCtxPushCurrent(CUcontext context) {
  CUresult result = planned(__func__);
  if (result && !is_lost(__func__)) return result;
  size_t device = size_t(context) - FIRST_CONTEXT;
  require(device < PER_MAKER && references[device] > 0, "the context is not retained");
  stack.push_back(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) ANYWAY(
  require(!stack.empty(), "no context is current");
  *context = CUcontext(FIRST_CONTEXT + current());
  stack.pop_back())

// It is what `cudaSetDevice` does.
CUresult cuCtxSetCurrent(CUcontext context) THEN(
  if (!stack.empty()) stack.pop_back();
  if (context) stack.push_back(size_t(context) - FIRST_CONTEXT))

CUresult cuMemGetInfo(size_t *free, size_t *total) THEN(*free = free_bytes(current()); *total = total_bytes())
CUresult cuMemAlloc(CUdeviceptr *start, size_t bytes)
  THEN(if (!(*start = CUdeviceptr(allocate(current(), Space::Device, bytes)))) return CUDA_ERROR_OUT_OF_MEMORY)
CUresult cuMemFree(CUdeviceptr start) ANYWAY(gpu::free(current(), Space::Device, (void *)start))
CUresult cuMemHostAlloc(void **start, size_t bytes, unsigned flags)
  THEN(require(flags == 0, "the flags are unknown"); *start = allocate(current(), Space::Pinned, bytes))
CUresult cuMemFreeHost(void *start) ANYWAY(gpu::free(current(), Space::Pinned, start))

CUresult cuMemHostRegister(void *start, size_t bytes, unsigned flags) THEN(
  require(flags == CU_MEMHOSTREGISTER_PORTABLE, "the flags are unknown");
  if (!lock_pages(current(), start, bytes)) return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
CUresult cuMemHostUnregister(void *start) ANYWAY(unlock_pages(current(), start))

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) THEN(*can = ordinal(device) != ordinal(peer))
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) THEN(
  require(flags == 0 && size_t(peer) - FIRST_CONTEXT < PER_MAKER, "the peer is no context");
  if (!enable_peer(current(), size_t(peer) - FIRST_CONTEXT)) return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
  THEN(copy_row(current(), Space::Reached, (void *)to, Space::Reached, (void *)from, bytes, stream))

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) THEN(
  require(attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, "the attribute is unknown");
  int device = allocation_of((void *)address).device;
  if (device == NONE || device >= FIRST_HIP) return CUDA_ERROR_INVALID_VALUE;
  *(int *)value = device)

CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *bytes, CUdeviceptr address) THEN(
  require(current() != NONE, "no context is current");
  Allocation found = allocation_of((void *)address);
  if (found.device != current()) return CUDA_ERROR_NOT_FOUND;
  *start = CUdeviceptr(found.start);
  *bytes = found.bytes)

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
  THEN(copy_row(current(), Space::Device, (void *)to, Space::Pinned, from, bytes, named(stream)))
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
  THEN(copy_row(current(), Space::Pinned, to, Space::Device, (void *)from, bytes, stream))
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
  THEN(copy_row(current(), Space::Device, (void *)to, Space::Device, (void *)from, bytes, stream))

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *c, CUstream stream) {
  MAY_FAIL;
  auto side = [](CUmemorytype type, const void *host, CUdeviceptr device, size_t x, size_t y, size_t pitch) {
    if (type == CU_MEMORYTYPE_UNIFIED) return Side{Space::Reached, (char *)device + y * pitch + x, pitch};
    bool is_host = type == CU_MEMORYTYPE_HOST;
    require(is_host || type == CU_MEMORYTYPE_DEVICE, "the type of memory is unknown");
    return Side{is_host ? Space::Pinned : Space::Device, (char *)(is_host ? size_t(host) : device) + y * pitch + x, pitch};
  };
  Side to = side(c->dstMemoryType, c->dstHost, c->dstDevice, c->dstXInBytes, c->dstY, c->dstPitch);
  Side from = side(c->srcMemoryType, c->srcHost, c->srcDevice, c->srcXInBytes, c->srcY, c->srcPitch);
  return copy(current(), to, from, c->WidthInBytes, c->Height, stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
  THEN(*stream = CUstream(create_stream(current(), flags == CU_STREAM_NON_BLOCKING)))
CUresult cuStreamDestroy(CUstream stream) ANYWAY(destroy_stream(current(), stream))
CUresult cuStreamSynchronize(CUstream stream) THEN(wait_for_stream(current(), stream); STILL_THERE)
CUresult cuCtxSynchronize() THEN(wait_for_device(current()); STILL_THERE)

CUresult cuEventCreate(CUevent *event, unsigned flags)
  THEN(*event = CUevent(create_event(current(), flags & CU_EVENT_BLOCKING_SYNC, !(flags & CU_EVENT_DISABLE_TIMING))))
CUresult cuEventDestroy(CUevent event) ANYWAY(destroy_event(current(), event))
CUresult cuEventRecord(CUevent event, CUstream stream) THEN(record(current(), event, named(stream)))
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
  THEN(require(flags == 0, "the flags are unknown"); follow_event(current(), stream, event))
CUresult cuEventSynchronize(CUevent event) THEN(wait_for_event(current(), event); STILL_THERE)

// The first version, whose type the second has kept.
#undef cuEventElapsedTime
decltype(cuEventElapsedTime_v2) cuEventElapsedTime;
CUresult cuEventElapsedTime(float *time, CUevent began, CUevent ended) THEN(*time = milliseconds(current(), began, ended))

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  MAY_FAIL;
  require(current() != NONE, "no context is current");
  int own = CAPABILITIES[current()], older;
  std::string target = target_of(image);
  bool is_ptx = sscanf(target.c_str(), "compute_%d", &older) == 1;
  if (is_ptx ? older > own : target != "sm_" + std::to_string(own)) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  *module = CUmodule(load(current(), image));
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) ANYWAY(unload(current(), module))
CUresult cuModuleGetFunction(CUfunction *found, CUmodule module, const char *name)
  THEN(if (!(*found = CUfunction(function(current(), module, name)))) return CUDA_ERROR_NOT_FOUND)

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) THEN(
  check_function(current(), function);
  bool is_threads = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
  require(is_threads || attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, "the attribute is unknown");
  *value = is_threads ? MAX_THREADS : 0)

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height,
                        unsigned depth, unsigned shared_bytes, CUstream stream, void **parameters, void **extra) {
  MAY_FAIL;
  require(!parameters && !shared_bytes, "only a buffer of arguments is known");
  require(!extra || (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE &&
                     extra[4] == CU_LAUNCH_PARAM_END), "the options are malformed");
  launch(current(), function, {x, y, z}, {width, height, depth}, extra ? extra[1] : "", extra ? *(size_t *)extra[3] : 0, stream);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult status, const char **name) {
  switch (status) {
    case CUDA_ERROR_OUT_OF_MEMORY: return *name = "CUDA_ERROR_OUT_OF_MEMORY", CUDA_SUCCESS;
    case CUDA_ERROR_ILLEGAL_ADDRESS: return *name = "CUDA_ERROR_ILLEGAL_ADDRESS", CUDA_SUCCESS;
    default: return *name = nullptr, CUDA_ERROR_INVALID_VALUE;
  }
}

bool stand_in_cuda_thread_is_as_new() { return stack.empty(); }
}
