// cuBLAS. Each definition must match its declaration in the header.

#include <cublas_v2.h>

#include "blas.h"

struct cublasContext : blas::Handle {};

namespace {

blas::Form form(cublasOperation_t operation) {
  require(operation == CUBLAS_OP_N || operation == CUBLAS_OP_T || operation == CUBLAS_OP_C, "the operation is unknown");
  return operation == CUBLAS_OP_N ? blas::Form::Plain : operation == CUBLAS_OP_T ? blas::Form::Transposed : blas::Form::Adjoint;
}

bool is_upper(cublasFillMode_t half) {
  require(half == CUBLAS_FILL_MODE_UPPER || half == CUBLAS_FILL_MODE_LOWER, "the triangle is unknown");
  return half == CUBLAS_FILL_MODE_UPPER;
}

bool is_left(cublasSideMode_t side) {
  require(side == CUBLAS_SIDE_LEFT || side == CUBLAS_SIDE_RIGHT, "the side is unknown");
  return side == CUBLAS_SIDE_LEFT;
}

cublasStatus_t planned(const char *name) {
  switch (enter(name)) {
    case Failure::None: return CUBLAS_STATUS_SUCCESS;
    case Failure::Once: return CUBLAS_STATUS_INTERNAL_ERROR;
    case Failure::NoMemory: return CUBLAS_STATUS_ALLOC_FAILED;
    case Failure::Refusal: return CUBLAS_STATUS_NOT_SUPPORTED;
    default: return gpu::crash(gpu::FIRST_CUDA), CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

}  // namespace

#define THEN(...) { if (cublasStatus_t failure = planned(__func__)) return failure; __VA_ARGS__; return CUBLAS_STATUS_SUCCESS; }
#define CALL(T, R, ...) THEN(blas::Routines<T, R>{*handle, gpu::current_cuda()}.__VA_ARGS__)

#define ROUTINES(LETTER, SYRK, T, R) \
  cublasStatus_t cublas##LETTER##gemm_v2(cublasHandle_t handle, cublasOperation_t ta, cublasOperation_t tb, int m, int n, int k, \
      const T *alpha, const T *a, int lda, const T *b, int ldb, const T *beta, T *c, int ldc) \
    CALL(T, R, gemm(form(ta), form(tb), m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)) \
  cublasStatus_t cublas##LETTER##gemv_v2(cublasHandle_t handle, cublasOperation_t t, int m, int n, \
      const T *alpha, const T *a, int lda, const T *x, int incx, const T *beta, T *y, int incy) \
    CALL(T, R, gemv(form(t), m, n, alpha, a, lda, x, incx, beta, y, incy)) \
  cublasStatus_t cublas##LETTER##axpy_v2(cublasHandle_t handle, int n, const T *alpha, const T *x, int incx, T *y, int incy) \
    CALL(T, R, axpy(n, alpha, x, incx, y, incy)) \
  cublasStatus_t cublas##LETTER##SYRK##_v2(cublasHandle_t handle, cublasFillMode_t half, cublasOperation_t t, int n, int k, \
      const R *alpha, const T *a, int lda, const R *beta, T *c, int ldc) \
    CALL(T, R, syrk(is_upper(half), form(t), n, k, alpha, a, lda, beta, c, ldc)) \
  cublasStatus_t cublas##LETTER##trsm_v2(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t half, cublasOperation_t t, \
      cublasDiagType_t diagonal, int m, int n, const T *alpha, const T *a, int lda, T *b, int ldb) \
    CALL(T, R, trsm(is_left(side), is_upper(half), form(t), diagonal != CUBLAS_DIAG_NON_UNIT, m, n, alpha, a, lda, b, ldb))

extern "C" {

ROUTINES(S, syrk, float, float)
ROUTINES(D, syrk, double, double)
ROUTINES(C, herk, cuComplex, float)
ROUTINES(Z, herk, cuDoubleComplex, double)

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) THEN(
  require(gpu::current_cuda() != gpu::NONE, "no context is current");
  count("cuBLAS handle", 1);
  *handle = new cublasContext{{gpu::current_cuda()}})

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  require(handle->device == gpu::current_cuda(), "the handle's GPU is not current");
  count("cuBLAS handle", -1);
  delete handle;
  return planned(__func__);
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) THEN(handle->stream = stream)

const char *cublasGetStatusName(cublasStatus_t status) {
  return status == CUBLAS_STATUS_ALLOC_FAILED ? "CUBLAS_STATUS_ALLOC_FAILED"
       : status == CUBLAS_STATUS_EXECUTION_FAILED ? "CUBLAS_STATUS_EXECUTION_FAILED" : "CUBLAS_STATUS_INTERNAL_ERROR";
}
}

// The refusals that the back end knows by their numbers.
static_assert(CUBLAS_STATUS_ARCH_MISMATCH == 8 && CUBLAS_STATUS_NOT_SUPPORTED == 15);
