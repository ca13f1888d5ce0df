// What running several time steps while rows are in cache gains: a 5-point Jacobi on doubles, swept
// once for each step, and in skewed bands of STEPS steps. Both give the same bits.
// usage: heat_blocked N STEPS
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static long n;

static void row(double *restrict to, const double *restrict from, long i) {
    for (long j = i * n + 1; j < i * n + n - 1; j++)
        to[j] = 0.2 * (from[j] + from[j - 1] + from[j + 1] + from[j + n] + from[j - n]);
}

static double *filled(void) {
    double *a = mmap(0, n * n * 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(a, n * n * 8, MADV_HUGEPAGE);
    for (long i = 0; i < n * n; i++) a[i] = i % 97;
    return a;
}

static void sweeps(double **a, int steps) {
    for (int t = 0; t < steps; t++) {
#pragma omp parallel for
        for (long i = 1; i < n - 1; i++) row(a[1 - t % 2], a[t % 2], i);
    }
}

// Each thread takes a trapezoid of its own rows, and then the wedges between them are filled in.
static void skewed(double **a, int steps) {
#pragma omp parallel
    {
        long me = omp_get_thread_num(), all = omp_get_num_threads();
        long low = 1 + (n - 2) * me / all, high = 1 + (n - 2) * (me + 1) / all;
        for (long front = low; front < high + steps; front++)
            for (int t = 0; t < steps; t++) {
                long i = front - t;
                if (i >= low + (me ? t : 0) && i < high - (me < all - 1 ? t : 0)) row(a[1 - t % 2], a[t % 2], i);
            }
#pragma omp barrier
        for (int t = 1; me && t < steps; t++)
            for (long i = low - t; i < low + t; i++) row(a[1 - t % 2], a[t % 2], i);
    }
}

int main(int count, char **words) {
    if (count != 3) return fprintf(stderr, "usage: heat_blocked N STEPS\n"), 2;
    n = atol(words[1]);
    int steps = atoi(words[2]) & ~1;
    double *a[] = {filled(), filled()}, *b[] = {filled(), filled()}, plain = 1e9, blocked = 1e9;
    for (int round = 0; round < 5; round++) {
        double t0 = omp_get_wtime();
        sweeps(a, steps);
        double t1 = omp_get_wtime();
        skewed(b, steps);
        double t2 = omp_get_wtime();
        if (t1 - t0 < plain) plain = t1 - t0;
        if (t2 - t1 < blocked) blocked = t2 - t1;
    }
    if (memcmp(a[0], b[0], n * n * 8)) return fprintf(stderr, "the results differ\n"), 1;
    double trace = 0;
    for (long i = 0; i < n; i++) trace += a[0][i * n + i];
    printf("{\"sweeps_seconds\": %g, \"blocked_seconds\": %g, \"trace\": %.17g}\n", plain, blocked, trace);
}
