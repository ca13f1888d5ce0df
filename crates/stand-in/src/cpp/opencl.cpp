// Forwards OpenCL to the real loader, and keeps track of the objects that pass through.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstring>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <string_view>
#include <tuple>

#include "ledger.h"

namespace {

template <class T> constexpr const char *KIND = nullptr;
template <> constexpr const char *KIND<cl_context> = "OpenCL context";
template <> constexpr const char *KIND<cl_command_queue> = "OpenCL queue";
template <> constexpr const char *KIND<cl_mem> = "OpenCL memory";
template <> constexpr const char *KIND<cl_program> = "OpenCL program";
template <> constexpr const char *KIND<cl_kernel> = "OpenCL kernel";
template <> constexpr const char *KIND<cl_event> = "OpenCL event";

// Never destroyed, since other threads may make calls while the process exits.
auto &lock = *new std::mutex;
// Each live object. An event has its queue until it is known to have ended.
auto &live = *new std::map<void *, cl_command_queue>;

template <class T> void check(T argument) {
  if constexpr (KIND<T> != nullptr) {
    std::lock_guard guard(lock);
    require(live.count(argument), "the object was released, or never made");
  }
}

template <class T> void add(T object, cl_command_queue unfinished = nullptr) {
  std::lock_guard guard(lock);
  live[object] = unfinished;
  count(KIND<T>, 1);
}

template <class T> void remove(T object) {
  std::lock_guard guard(lock);
  require(!live[object] || is_lost("cl"), "nothing waited for the command, so other queues may not see its work");
  live.erase(object);
  count(KIND<T>, -1);
}

void have_ended(cl_uint count, const cl_event *events) {
  std::lock_guard guard(lock);
  for (cl_uint n = 0; n < count; n++) live.at(events[n]) = nullptr;
}

void have_ended(cl_command_queue queue) {
  std::lock_guard guard(lock);
  for (auto &[object, unfinished] : live)
    if (unfinished == queue) unfinished = nullptr;
}

void *real(const char *name) {
  static void *loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  require(loader, "the OpenCL loader is not installed");
  return dlsym(loader, name);
}

constexpr cl_int STATUS[] = {CL_SUCCESS, CL_INVALID_OPERATION, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES};

// What a function does is told by its name.
template <const char *NAME, class R, class... A> R forward(A... arguments) {
  static auto *function = (R(*)(A...))real(NAME);
  constexpr std::string_view name = NAME;
  Failure failure = enter(NAME);
  cl_int status = STATUS[int(failure)];
  (check(arguments), ...);
  std::tuple all{arguments...};
  auto last = std::get<sizeof...(A) - 1>(all);

  if constexpr (name.starts_with("clCreate")) {
    if (status) return *last = status, nullptr;
    R object = function(arguments...);
    if (object) add(object);
    return object;
  } else if constexpr (name.starts_with("clRelease")) {
    remove(last);
    function(arguments...);
  } else if constexpr (name == "clWaitForEvents" || name == "clFinish") {
    // A lost device has stopped, whereas after any other failure its work goes on.
    if (status && failure != Failure::Lost) return status;
    if (cl_int ended = function(arguments...)) return ended;
    have_ended(arguments...);
  } else if (!status) {
    status = function(arguments...);
    if constexpr (name.starts_with("clEnqueue")) {
      // A blocking write only promises that the host's bytes were read.
      bool has_ended = false;
      if constexpr (name.starts_with("clEnqueueRead")) has_ended = std::get<2>(all);
      if (!status) add(*last, has_ended ? nullptr : std::get<0>(all));
    }
  }
  if constexpr (!name.starts_with("clCreate")) return status;
}

template <const char *NAME, class R, class... A> auto forwarder(R (*)(A...)) { return forward<NAME, R, A...>; }

}  // namespace

// Defines a function with the header's type, without spelling its parameters out.
#define FORWARD(name) \
  static constexpr char name##_name[] = #name; \
  extern "C" { \
  static decltype(name) *name##_choice() { return forwarder<name##_name>((decltype(name) *)nullptr); } \
  decltype(name) name __attribute__((ifunc(#name "_choice"))); \
  }

FORWARD(clGetPlatformIDs) FORWARD(clGetPlatformInfo) FORWARD(clGetDeviceIDs) FORWARD(clGetDeviceInfo)
FORWARD(clCreateContext) FORWARD(clReleaseContext)
FORWARD(clCreateCommandQueue) FORWARD(clFlush) FORWARD(clFinish) FORWARD(clReleaseCommandQueue)
FORWARD(clCreateBuffer) FORWARD(clReleaseMemObject)
FORWARD(clEnqueueReadBuffer) FORWARD(clEnqueueWriteBuffer) FORWARD(clEnqueueCopyBuffer)
FORWARD(clEnqueueReadBufferRect) FORWARD(clEnqueueWriteBufferRect) FORWARD(clEnqueueCopyBufferRect)
FORWARD(clWaitForEvents) FORWARD(clGetEventInfo) FORWARD(clGetEventProfilingInfo) FORWARD(clReleaseEvent)
FORWARD(clCreateProgramWithSource) FORWARD(clCreateProgramWithBinary) FORWARD(clBuildProgram)
FORWARD(clGetProgramInfo) FORWARD(clGetProgramBuildInfo) FORWARD(clReleaseProgram)
FORWARD(clCreateKernel) FORWARD(clGetKernelInfo) FORWARD(clGetKernelWorkGroupInfo) FORWARD(clReleaseKernel)
FORWARD(clSetKernelArg) FORWARD(clEnqueueNDRangeKernel)
