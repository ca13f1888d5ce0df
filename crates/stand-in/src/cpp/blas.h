// The routines that cuBLAS and rocBLAS share, by their definitions. Matrices are column-major.
#pragma once

#include <complex>
#include <functional>

#include "gpu.h"

namespace blas {

enum class Form { Plain, Transposed, Adjoint };

// A handle belongs to the GPU that was current when it was made.
struct Handle {
  int device;
  void *stream = nullptr;
};

// The host's type for each of the libraries' four. Their complex numbers are a pair of `x` and `y`.
template <class T> struct Own { using Type = std::complex<decltype(T::x)>; };
template <> struct Own<float> { using Type = float; };
template <> struct Own<double> { using Type = double; };

template <class T> T conjugate(T value) { return value; }
template <class R> std::complex<R> conjugate(std::complex<R> value) { return std::conj(value); }

template <class T> struct Matrix {
  T *start;
  int rows, columns, leading;
  Form form;

  // The shape is that of the operand, once it has its form.
  Matrix(const void *start, int rows, int columns, int leading, Form form = Form::Plain)
      : start((T *)start), rows(rows), columns(columns), leading(leading), form(form) {
    if (form != Form::Plain) std::swap(this->rows, this->columns);
    require(rows > 0 && columns > 0, "a matrix is empty");
    require(leading >= this->rows, "a leading dimension is less than the rows");
    require(size_t(start) % sizeof(T) == 0, "a matrix is not aligned");
  }

  T &stored(int i, int j) const { return start[i + size_t(j) * leading]; }
  T operator()(int i, int j) const {
    return form == Form::Plain ? stored(i, j) : form == Form::Transposed ? stored(j, i) : conjugate(stored(j, i));
  }
  gpu::Bytes bytes() const { return {start, (size_t(columns - 1) * leading + rows) * sizeof(T)}; }
};

inline void queue(const Handle &handle, int current, std::vector<gpu::Bytes> used, std::function<void()> run) {
  require(handle.device == current, "the handle's GPU is not current");
  require(handle.stream, "the work would go to the application's default stream");
  gpu::queue(current, handle.stream, used, run);
}

// With `beta` zero, `c` is not read. Only the entries that are `wanted` are touched.
template <class T, class Wanted>
void multiply(const Handle &handle, int current, T alpha, Matrix<T> a, Matrix<T> b, int depth, T beta, Matrix<T> c, Wanted wanted) {
  queue(handle, current, {a.bytes(), b.bytes(), c.bytes()}, [=] {
    for (int j = 0; j < c.columns; j++)
      for (int i = 0; i < c.rows; i++) {
        if (!wanted(i, j)) continue;
        T sum = 0;
        for (int k = 0; k < depth; k++) sum += a(i, k) * b(k, j);
        c.stored(i, j) = alpha * sum + (beta == T(0) ? beta : beta * c(i, j));
      }
  });
}

// `L` is a library's type of number, and `R` that of the real factors of `syrk` and `herk`.
template <class L, class R> struct Routines {
  using T = Own<L>::Type;
  const Handle &handle;
  int current;

  static T value(const L *number) { return *(const T *)number; }
  static bool all(int, int) { return true; }

  void gemm(Form fa, Form fb, int m, int n, int k, const L *alpha, const L *a, int lda, const L *b, int ldb, const L *beta, L *c, int ldc) {
    multiply<T>(handle, current, value(alpha), {a, m, k, lda, fa}, {b, k, n, ldb, fb}, k, value(beta), {c, m, n, ldc}, all);
  }

  // The vectors are rows whose leading dimension is their increment.
  void gemv(Form form, int m, int n, const L *alpha, const L *a, int lda, const L *x, int incx, const L *beta, L *y, int incy) {
    require(form != Form::Adjoint, "only a plain transpose is known");
    bool is_plain = form == Form::Plain;
    int in = is_plain ? n : m, out = is_plain ? m : n;
    Matrix<T> turned{a, in, out, lda, is_plain ? Form::Transposed : Form::Plain};
    multiply<T>(handle, current, value(alpha), {x, 1, in, incx}, turned, in, value(beta), {y, 1, out, incy}, all);
  }

  void axpy(int n, const L *alpha, const L *x, int incx, L *y, int incy) {
    Matrix<T> from{x, 1, n, incx}, to{y, 1, n, incy};
    queue(handle, current, {from.bytes(), to.bytes()}, [=, factor = value(alpha)] {
      for (int i = 0; i < n; i++) to.stored(0, i) += factor * from(0, i);
    });
  }

  void syrk(bool is_upper, Form form, int n, int k, const R *alpha, const L *a, int lda, const R *beta, L *c, int ldc) {
    Form adjoint = std::is_same_v<T, R> ? Form::Transposed : Form::Adjoint;
    require(form == Form::Plain || form == adjoint, "the form is not this routine's");
    Matrix<T> right{a, k, n, lda, form == Form::Plain ? adjoint : Form::Plain};
    auto wanted = [=](int i, int j) { return is_upper ? i <= j : i >= j; };
    multiply<T>(handle, current, *alpha, {a, n, k, lda, form}, right, k, *beta, {c, n, n, ldc}, wanted);
  }

  void trsm(bool is_left, bool is_upper, Form form, bool is_unit, int m, int n, const L *alpha, const L *a, int lda, L *b, int ldb) {
    require(form != Form::Plain && is_left == is_upper && !is_unit, "only forward substitution by a transpose is known");
    int order = is_left ? m : n;
    Matrix<T> t{a, order, order, lda, form}, x{b, m, n, ldb};
    queue(handle, current, {t.bytes(), x.bytes()}, [=, factor = value(alpha)] {
      for (int j = 0; j < n; j++)
        for (int i = 0; i < m; i++) {
          T rest = factor * x(i, j);
          int step = is_left ? i : j;
          for (int k = 0; k < step; k++) rest -= is_left ? t(i, k) * x(k, j) : x(i, k) * t(k, j);
          x.stored(i, j) = rest / t(step, step);
        }
    });
  }
};

}  // namespace blas
