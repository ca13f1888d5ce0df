// Runs CUDA C and HIP on the host: one group at a time, with a thread for each of its items.
// It aborts if the items of a group do not all reach the same barriers.

#include <barrier>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <math.h>
#include <thread>
#include <utility>
#include <vector>

using Word = unsigned long long;
struct Index { unsigned x, y, z; };
static thread_local Index threadIdx, blockIdx;
static thread_local unsigned item;

// The line at which each item waits, or 0 at the kernel's end.
static std::vector<int> lines;
struct SameLine {
  void operator()() noexcept {
    for (int line : lines) {
      if (line == lines[0]) continue;
      fprintf(stderr, "a group diverged: items wait at lines %d and %d\n", lines[0], line);
      abort();
    }
  }
};
static std::barrier<SameLine> *group;
static void meet(int line) {
  lines[item] = line;
  group->arrive_and_wait();
}

// The `value` of the thread in `lane` of this thread's warp or wave.
static unsigned fetch(unsigned value, unsigned lane, unsigned width) {
  static unsigned values[1024];
  values[item] = value;
  meet(-1);
  value = values[item / width * width + lane % width];
  meet(-2);
  return value;
}

template <class T, class F> static T update(T *p, F next) {
  std::atomic_ref<T> cell(*p);
  T old = cell.load();
  while (!cell.compare_exchange_weak(old, next(old))) {}
  return old;
}
template <class T> static T atomicAdd(T *p, T v) { return update(p, [=](T o) { return o + v; }); }
template <class T> static T atomicMin(T *p, T v) { return update(p, [=](T o) { return v < o ? v : o; }); }
template <class T> static T atomicMax(T *p, T v) { return update(p, [=](T o) { return v > o ? v : o; }); }
template <class T> static T atomicExch(T *p, T v) { return update(p, [=](T) { return v; }); }
template <class T> static T atomicCAS(T *p, T e, T v) { return update(p, [=](T o) { return o == e ? v : o; }); }
// As on NVIDIA's GPUs, this one flushes subnormal numbers.
static float atomicAdd(float *p, float v) {
  auto flush = [](float x) { return fpclassify(x) == FP_SUBNORMAL ? copysignf(0, x) : x; };
  return update(p, [=](float old) { return flush(flush(old) + flush(v)); });
}

// `dispatch` holds the numbers of groups, and then their size.
template <class... A, size_t... I>
static void run(void (*entry)(A...), const Word *dispatch, const Word *words, std::index_sequence<I...>) {
  auto split = [](unsigned n, const Word *size) {
    return Index{unsigned(n % size[0]), unsigned(n / size[0] % size[1]), unsigned(n / size[0] / size[1])};
  };
  const Word *groups = dispatch, *size = dispatch + 3;
  lines.assign(size[0] * size[1] * size[2], 0);
  std::barrier<SameLine> barrier(lines.size());
  group = &barrier;
  std::vector<std::jthread> threads;
  for (unsigned t = 0; t < lines.size(); t++) {
    threads.emplace_back([=] {
      item = t;
      threadIdx = split(t, size);
      for (unsigned g = 0; g < groups[0] * groups[1] * groups[2]; g++) {
        blockIdx = split(g, groups);
        entry((A)words[I]...);
        meet(0);
      }
    });
  }
}
template <class... A> static void run(void (*entry)(A...), const Word *dispatch, const Word *words) {
  run(entry, dispatch, words, std::index_sequence_for<A...>());
}

// CUDA
#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __shared__ static
#define __syncthreads() meet(__LINE__)
#define __threadfence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define __shfl_sync(mask, value, lane) fetch(value, lane, 32)
#define __uint_as_float std::bit_cast<float>
#define __longlong_as_double std::bit_cast<double>
#define __float_as_uint std::bit_cast<unsigned>
#define __double_as_longlong std::bit_cast<long long>

// HIP, on waves of 64
#define __attribute__(list) FIRST_ATTRIBUTE list
#define FIRST_ATTRIBUTE(name, ...) __##name##__
#define __builtin_amdgcn_workitem_id_x() threadIdx.x
#define __builtin_amdgcn_workitem_id_y() threadIdx.y
#define __builtin_amdgcn_workitem_id_z() threadIdx.z
#define __builtin_amdgcn_workgroup_id_x() blockIdx.x
#define __builtin_amdgcn_workgroup_id_y() blockIdx.y
#define __builtin_amdgcn_workgroup_id_z() blockIdx.z
#define __builtin_amdgcn_s_barrier() meet(__LINE__)
#define __builtin_amdgcn_fence(order, scope) __atomic_thread_fence(order)
#define __builtin_amdgcn_mbcnt_lo(mask, count) (count + (item % 64 < 32 ? item % 64 : 32))
#define __builtin_amdgcn_mbcnt_hi(mask, count) (count + (item % 64 < 32 ? 0 : item % 32))
#define __builtin_amdgcn_ds_bpermute(offset, value) fetch(value, (offset) / 4, 64)
#define __hip_atomic_fetch_add(p, v, ...) std::atomic_ref(*p).fetch_add(v)
#define __hip_atomic_fetch_min(p, v, ...) atomicMin(p, v)
#define __hip_atomic_fetch_max(p, v, ...) atomicMax(p, v)
#define __hip_atomic_exchange(p, v, ...) atomicExch(p, v)
#define __hip_atomic_compare_exchange_strong(p, expected, v, ...) \
  std::atomic_ref(*p).compare_exchange_strong(*expected, v)
