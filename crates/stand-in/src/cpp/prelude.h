// Goes before CUDA C or HIP, so that g++ compiles it for the host. It includes no system header,
// which would take longer to compile than most kernels.

#include "item.h"

extern "C" { Item *stand_in_item; }

namespace stand_in {

template <class T> T take(const char *arguments, unsigned long &at) {
  at = (at + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
  T value;
  __builtin_memcpy(&value, arguments + at - sizeof(T), sizeof(T));
  return value;
}

template <class... A> void call(void (*entry)(A...), const char *arguments) {
  // Braces evaluate from left to right.
  struct Invocation { Invocation(void (*entry)(A...), A... values) { entry(values...); } };
  unsigned long at = 0;
  Invocation{entry, take<A>(arguments, at)...};
}

template <class T> constexpr bool is_pointer = false;
template <class T> constexpr bool is_pointer<T *> = true;

template <class T> void place(Layout &layout) {
  layout.bytes = (layout.bytes + alignof(T) - 1) / alignof(T) * alignof(T);
  if (is_pointer<T>) layout.pointers[layout.pointer_count++] = layout.bytes;
  layout.bytes += sizeof(T);
}

template <class... A> void lay_out(void (*)(A...), Layout &layout) { (place<A>(layout), ...); }

// The `value` of the item in `lane` of this item's warp or wave.
inline unsigned fetch(unsigned value, unsigned lane, unsigned width) {
  static unsigned values[1024];
  values[stand_in_item->number] = value;
  stand_in_item->meet(-1);
  value = values[stand_in_item->number / width * width + lane % width];
  stand_in_item->meet(-2);
  return value;
}

// The items of a launch take turns on one thread, so this is atomic.
template <class T> T exchange(T *cell, T value) {
  T old = *cell;
  *cell = value;
  return old;
}

template <class T> T add(T *cell, T value) {
  if constexpr (T(0.5) == 0) return __atomic_fetch_add(cell, value, __ATOMIC_RELAXED);
  else return exchange(cell, *cell + value);
}

inline float flushed(float x) {
  return __builtin_fabsf(x) < __FLT_MIN__ ? __builtin_copysignf(0, x) : x;
}

}  // namespace stand_in

// The compiler adds one of these for each entry function.
#define STAND_IN_ENTRY(name) \
  extern "C" void stand_in_call_##name(const char *arguments) { stand_in::call(name, arguments); } \
  extern "C" void stand_in_lay_out_##name(Layout &layout) { stand_in::lay_out(name, layout); }

// CUDA, and HIP as users write it

struct alignas(8) float2 { float x, y; };
struct alignas(16) double2 { double x, y; };

template <class T> T atomicAdd(T *p, T v) { return stand_in::add(p, v); }
template <class T> T atomicMin(T *p, T v) { return stand_in::exchange(p, v < *p ? v : *p); }
template <class T> T atomicMax(T *p, T v) { return stand_in::exchange(p, v > *p ? v : *p); }
template <class T> T atomicAnd(T *p, T v) { return stand_in::exchange(p, T(*p & v)); }
template <class T> T atomicOr(T *p, T v) { return stand_in::exchange(p, T(*p | v)); }
template <class T> T atomicXor(T *p, T v) { return stand_in::exchange(p, T(*p ^ v)); }
template <class T> T atomicExch(T *p, T v) { return stand_in::exchange(p, v); }
// A few items lose the race each time, so that loops around this have to go round.
template <class T> T atomicCAS(T *p, T expected, T v) {
  if (stand_in_item->number % 16 < 2) stand_in_item->pause();
  return stand_in::exchange(p, *p == expected ? v : *p);
}
// As on NVIDIA's GPUs, this one flushes subnormal numbers.
inline float atomicAdd(float *p, float v) {
  using stand_in::flushed;
  return stand_in::exchange(p, flushed(flushed(*p) + flushed(v)));
}

extern "C" {
#define STAND_IN_UNARY(name) double name(double); float name##f(float);
STAND_IN_UNARY(sqrt) STAND_IN_UNARY(floor) STAND_IN_UNARY(ceil) STAND_IN_UNARY(trunc)
STAND_IN_UNARY(rint) STAND_IN_UNARY(fabs)
double fma(double, double, double);
float fmaf(float, float, float);
}

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __shared__ static
#define threadIdx stand_in_item->thread
#define blockIdx stand_in_item->block
#define blockDim stand_in_item->size
#define gridDim stand_in_item->groups
#define __syncthreads() stand_in_item->meet(__LINE__)
#define __threadfence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define __shfl_sync(mask, value, lane) stand_in::fetch(value, lane, 32)
#define __uint_as_float(a) __builtin_bit_cast(float, unsigned(a))
#define __longlong_as_double(a) __builtin_bit_cast(double, (long long)(a))
#define __float_as_uint(a) __builtin_bit_cast(unsigned, float(a))
#define __double_as_longlong(a) __builtin_bit_cast(long long, double(a))

// HIP as Clang sees it, on waves of 64

template <class T> bool stand_in_compare_exchange(T *p, T *expected, T v) {
  T old = atomicCAS(p, *expected, v);
  return stand_in::exchange(expected, old) == old;
}

#define __attribute__(list) FIRST_ATTRIBUTE list
#define FIRST_ATTRIBUTE(name, ...) __##name##__
#define STAND_IN_LANE (stand_in_item->number % 64)
#define __builtin_amdgcn_workitem_id_x() threadIdx.x
#define __builtin_amdgcn_workitem_id_y() threadIdx.y
#define __builtin_amdgcn_workitem_id_z() threadIdx.z
#define __builtin_amdgcn_workgroup_id_x() blockIdx.x
#define __builtin_amdgcn_workgroup_id_y() blockIdx.y
#define __builtin_amdgcn_workgroup_id_z() blockIdx.z
#define __builtin_amdgcn_s_barrier() __syncthreads()
#define __builtin_amdgcn_fence(order, scope) __atomic_thread_fence(order)
#define __builtin_amdgcn_mbcnt_lo(mask, count) (count + (STAND_IN_LANE < 32 ? STAND_IN_LANE : 32))
#define __builtin_amdgcn_mbcnt_hi(mask, count) (count + (STAND_IN_LANE < 32 ? 0 : STAND_IN_LANE - 32))
#define __builtin_amdgcn_ds_bpermute(offset, value) stand_in::fetch(value, (offset) / 4, 64)
#define __hip_atomic_fetch_add(p, v, ...) stand_in::add(p, v)
#define __hip_atomic_fetch_min(p, v, ...) atomicMin(p, v)
#define __hip_atomic_fetch_max(p, v, ...) atomicMax(p, v)
#define __hip_atomic_fetch_and(p, v, ...) atomicAnd(p, v)
#define __hip_atomic_fetch_or(p, v, ...) atomicOr(p, v)
#define __hip_atomic_fetch_xor(p, v, ...) atomicXor(p, v)
#define __hip_atomic_exchange(p, v, ...) atomicExch(p, v)
#define __hip_atomic_compare_exchange_strong(p, expected, v, ...) stand_in_compare_exchange(p, expected, v)
