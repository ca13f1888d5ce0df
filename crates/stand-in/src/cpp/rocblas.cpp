// rocBLAS. Each definition must match its declaration in the header.

#include <rocblas/rocblas.h>

#include "blas.h"

struct _rocblas_handle : blas::Handle {};

namespace {

blas::Form form(rocblas_operation operation) {
  switch (operation) {
    case rocblas_operation_none: return blas::Form::Plain;
    case rocblas_operation_transpose: return blas::Form::Transposed;
    case rocblas_operation_conjugate_transpose: return blas::Form::Adjoint;
    default: misuse("the operation is unknown");
  }
}

bool is_upper(rocblas_fill half) {
  require(half == rocblas_fill_upper || half == rocblas_fill_lower, "the triangle is unknown");
  return half == rocblas_fill_upper;
}

bool is_left(rocblas_side side) {
  require(side == rocblas_side_left || side == rocblas_side_right, "the side is unknown");
  return side == rocblas_side_left;
}

rocblas_status planned(const char *name) {
  switch (enter(name)) {
    case Failure::None: return rocblas_status_success;
    case Failure::NoMemory: return rocblas_status_memory_error;
    default: return rocblas_status_internal_error;
  }
}

}  // namespace

#define THEN(...) { if (rocblas_status failure = planned(__func__)) return failure; __VA_ARGS__; return rocblas_status_success; }
#define CALL(T, R, ...) THEN(blas::Routines<T, R>{*handle, gpu::current_hip()}.__VA_ARGS__)

#define ROUTINES(LETTER, SYRK, T, R) \
  rocblas_status rocblas_##LETTER##gemm(rocblas_handle handle, rocblas_operation ta, rocblas_operation tb, int m, int n, int k, \
      const T *alpha, const T *a, int lda, const T *b, int ldb, const T *beta, T *c, int ldc) \
    CALL(T, R, gemm(form(ta), form(tb), m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)) \
  rocblas_status rocblas_##LETTER##gemv(rocblas_handle handle, rocblas_operation t, int m, int n, \
      const T *alpha, const T *a, int lda, const T *x, int incx, const T *beta, T *y, int incy) \
    CALL(T, R, gemv(form(t), m, n, alpha, a, lda, x, incx, beta, y, incy)) \
  rocblas_status rocblas_##LETTER##axpy(rocblas_handle handle, int n, const T *alpha, const T *x, int incx, T *y, int incy) \
    CALL(T, R, axpy(n, alpha, x, incx, y, incy)) \
  rocblas_status rocblas_##LETTER##SYRK(rocblas_handle handle, rocblas_fill half, rocblas_operation t, int n, int k, \
      const R *alpha, const T *a, int lda, const R *beta, T *c, int ldc) \
    CALL(T, R, syrk(is_upper(half), form(t), n, k, alpha, a, lda, beta, c, ldc)) \
  rocblas_status rocblas_##LETTER##trsm(rocblas_handle handle, rocblas_side side, rocblas_fill half, rocblas_operation t, \
      rocblas_diagonal diagonal, int m, int n, const T *alpha, const T *a, int lda, T *b, int ldb) \
    CALL(T, R, trsm(is_left(side), is_upper(half), form(t), diagonal != rocblas_diagonal_non_unit, m, n, alpha, a, lda, b, ldb))

extern "C" {

ROUTINES(s, syrk, float, float)
ROUTINES(d, syrk, double, double)
ROUTINES(c, herk, rocblas_float_complex, float)
ROUTINES(z, herk, rocblas_double_complex, double)

rocblas_status rocblas_create_handle(rocblas_handle *handle)
  THEN(count("rocBLAS handle", 1); *handle = new _rocblas_handle{{gpu::current_hip()}})

rocblas_status rocblas_destroy_handle(rocblas_handle handle) {
  require(handle->device == gpu::current_hip(), "the handle's GPU is not current");
  count("rocBLAS handle", -1);
  delete handle;
  return planned(__func__);
}

rocblas_status rocblas_set_stream(rocblas_handle handle, hipStream_t stream) THEN(handle->stream = stream)

const char *rocblas_status_to_string(rocblas_status status) {
  return status == rocblas_status_memory_error ? "rocblas_status_memory_error" : "rocblas_status_internal_error";
}
}

// A refusal that the back end knows by its number.
static_assert(rocblas_status_not_implemented == 2);
