// Forwards OpenCL to the real loader, and keeps track of the objects that pass through. A queue is
// kept behind a gate until the host waits for it, or for one that follows it.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstring>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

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
auto &live = *new std::set<void *>;

template <class T> void check(T argument) {
  if constexpr (KIND<T> != nullptr) {
    std::lock_guard guard(lock);
    require(live.count(argument), "the object was released, or never made");
  }
}

template <class T> void add(T object) {
  std::lock_guard guard(lock);
  live.insert(object);
  count(KIND<T>, 1);
}

template <class T> void remove(T object) {
  std::lock_guard guard(lock);
  live.erase(object);
  count(KIND<T>, -1);
}

void *real(const char *name) {
  static void *loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  require(loader, "the OpenCL loader is not installed");
  return dlsym(loader, name);
}

#define REAL(name) ((decltype(name) *)real(#name))

struct Gate {
  cl_event event = nullptr;
  std::set<cl_command_queue> follows;
};

auto &gates = *new std::map<cl_command_queue, Gate>;
auto &queue_of = *new std::map<cl_event, cl_command_queue>;
// Held until a command is queued. One that blocks is waited for afterwards.
auto &gate_lock = *new std::mutex;

void close_gate(cl_command_queue queue) {
  if (gates[queue].event) return;
  cl_context context;
  REAL(clGetCommandQueueInfo)(queue, CL_QUEUE_CONTEXT, sizeof context, &context, nullptr);
  gates[queue].event = REAL(clCreateUserEvent)(context, nullptr);
  REAL(clEnqueueBarrierWithWaitList)(queue, 1, &gates[queue].event, nullptr);
}

void open_gate(cl_command_queue queue) {
  auto found = gates.extract(queue);
  if (!found) return;
  for (cl_command_queue earlier : found.mapped().follows) open_gate(earlier);
  REAL(clSetUserEventStatus)(found.mapped().event, CL_COMPLETE);
  REAL(clReleaseEvent)(found.mapped().event);
}

void wait_for(cl_command_queue queue) {
  std::lock_guard guard(gate_lock);
  open_gate(queue);
}

void wait_for(cl_uint count, const cl_event *events) {
  std::lock_guard guard(gate_lock);
  for (cl_uint n = 0; n < count; n++) open_gate(queue_of.at(events[n]));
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
    if constexpr (name == "clReleaseCommandQueue") wait_for(last);
    function(arguments...);
  } else if constexpr (name == "clWaitForEvents" || name == "clFinish") {
    // A lost device has stopped, whereas after any other failure its work goes on.
    if (status && failure != Failure::Lost) return status;
    wait_for(arguments...);
    if (cl_int ended = function(arguments...)) return ended;
  } else if constexpr (name.starts_with("clEnqueue")) {
    if (status) return status;
    cl_command_queue queue = std::get<0>(all);
    bool blocks = false;
    if constexpr (name.starts_with("clEnqueueRead") || name.starts_with("clEnqueueWrite"))
      blocks = std::exchange(std::get<2>(all), CL_FALSE);
    std::unique_lock guard(gate_lock);
    blocks ? open_gate(queue) : close_gate(queue);
    if constexpr (name == "clEnqueueBarrierWithWaitList") gates[queue].follows.insert(queue_of.at(*std::get<2>(all)));
    status = std::apply(function, all);
    if (!status && last) add(*last), queue_of[*last] = queue;
    guard.unlock();
    if (!status && blocks) status = REAL(clWaitForEvents)(1, last);
  } else if (!status) {
    status = function(arguments...);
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
FORWARD(clEnqueueMarkerWithWaitList) FORWARD(clEnqueueBarrierWithWaitList)
FORWARD(clWaitForEvents) FORWARD(clGetEventInfo) FORWARD(clGetEventProfilingInfo) FORWARD(clReleaseEvent)
FORWARD(clCreateProgramWithSource) FORWARD(clCreateProgramWithBinary) FORWARD(clBuildProgram)
FORWARD(clGetProgramInfo) FORWARD(clGetProgramBuildInfo) FORWARD(clReleaseProgram)
FORWARD(clCreateKernel) FORWARD(clGetKernelInfo) FORWARD(clGetKernelWorkGroupInfo) FORWARD(clReleaseKernel)
FORWARD(clSetKernelArg) FORWARD(clEnqueueNDRangeKernel)
