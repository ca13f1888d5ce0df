/* One LAPACKE_dgetrf call on multi-threaded OpenBLAS, on a random column-major matrix.
 * The result is checked by its residual.
 *
 * Build: cc -O2 lu_lapack.c -o lu_lapack -llapacke -lopenblas -lm
 * Run:   OPENBLAS_NUM_THREADS=2 ./lu_lapack N
 */
#include <cblas.h>
#include <lapacke.h>
#include <math.h>

#include "bench.h"

typedef struct {
    int n;
    double *data;
    lapack_int *pivots;
} Matrix;

/* Uniform between -1/2 and 1/2, so that nearly every step exchanges rows. */
static double matrix_entry(int row, int column)
{
    return (double)(mix(mix(1, (uint64_t)row), (uint64_t)column) >> 11) * 0x1p-53 - 0.5;
}

static double *entry_at(const Matrix *a, int row, int column)
{
    return a->data + (size_t)column * a->n + row;
}

static Matrix matrix_new(int n)
{
    Matrix a = {.n = n};
    a.data = alloc_touched((size_t)n * n * sizeof *a.data);
    a.pivots = alloc_touched((size_t)n * sizeof *a.pivots);
    for (int column = 0; column < n; column++)
        for (int row = 0; row < n; row++)
            *entry_at(&a, row, column) = matrix_entry(row, column);
    return a;
}

static void getrf(const Matrix *a)
{
    if (LAPACKE_dgetrf_work(LAPACK_COL_MAJOR, a->n, a->n, a->data, a->n, a->pivots) != 0)
        die("matrix is singular");
}

/* max |(P A - L U) x| / n for x = (1, ..., 1); independent of BLAS. */
static double residual(const Matrix *lu)
{
    int n = lu->n;
    double *ux = alloc_touched(2 * (size_t)n * sizeof *ux), *error = ux + n, worst = 0;
    for (int column = 0; column < n; column++)
        for (int row = 0; row < n; row++) {
            error[row] += matrix_entry(row, column);
            if (row <= column)
                ux[row] += *entry_at(lu, row, column);
        }
    for (int row = 0; row < n; row++) {
        double displaced = error[row];
        error[row] = error[lu->pivots[row] - 1];
        error[lu->pivots[row] - 1] = displaced;
    }
    for (int column = 0; column < n; column++)
        for (int row = column; row < n; row++)
            error[row] -= (row == column ? 1 : *entry_at(lu, row, column)) * ux[column];
    for (int row = 0; row < n; row++)
        worst = isnan(error[row]) ? HUGE_VAL : fmax(worst, fabs(error[row]));
    free(ux);
    return worst / n;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        die("usage: lu_lapack N");
    int n = (int)parse_long(argv[1], 1);
    Matrix warmup = matrix_new(1024), a = matrix_new(n);
    getrf(&warmup);

    double start = now_seconds();
    getrf(&a);
    double seconds = now_seconds() - start;

    double error = residual(&a);
    int ok = error < 1e-12;
    printf("{\"runtime\":\"%s\",\"workers\":%d,\"blas_kernel\":\"%s\",\"n\":%d,\"seconds\":%.6f,"
           "\"gflops\":%.2f,\"residual\":%.1e,\"ok\":%s}\n",
           openblas_get_config(), openblas_get_num_threads(), openblas_get_corename(), n, seconds,
           2 * pow(n, 3) / 3e9 / seconds, error, ok ? "true" : "false");
    return ok ? 0 : 1;
}
