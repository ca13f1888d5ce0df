// Kernels of benches/src/bin/kernels as one would write them for a GPU: 32-bit indices, no checks.
#ifdef __HIP__
#define __global__ __attribute__((global))
#define ID(axis) (__builtin_amdgcn_workgroup_id_##axis() * __builtin_amdgcn_workgroup_size_##axis() + __builtin_amdgcn_workitem_id_##axis())
#else
#define ID(axis) (blockIdx.axis * blockDim.axis + threadIdx.axis)
#endif

#ifdef SAXPY
extern "C" __global__ void saxpy(float *y, const float *__restrict__ x, float a, int n) {
  const int i = ID(x);
  if (i < n) y[i] += a * x[i];
}
#else
extern "C" __global__ void stencil(float *fresh, const float *__restrict__ old, int rows, int columns) {
  const int i = ID(y) + 1, j = ID(x) + 1, at = i * columns + j;
  if (i < rows - 1 && j < columns - 1)
    fresh[at] = 0.2f * (old[at] + (old[at - columns] + old[at + columns] + old[at - 1] + old[at + 1]));
}
#endif
