/* The plate of crates/anabranch/examples/heat.rs, with one `parallel for` a step. It gets the same
 * huge pages, and prints the same line.
 *
 * Build: clang -O3 -march=native -ffp-contract=off -fopenmp heat_openmp.c -o heat_libomp
 * Run:   OMP_NUM_THREADS=2 OMP_PROC_BIND=true OMP_WAIT_POLICY=active ./heat_libomp SIDE STEPS
 */
#include <sys/mman.h>

#include "bench.h"

static float *plate_new(long side)
{
    void *memory;
    size_t bytes = (size_t)side * side * sizeof(float);
    if (posix_memalign(&memory, 2 << 20, bytes) != 0)
        die("out of memory");
    madvise(memory, bytes, MADV_HUGEPAGE);
    float *plate = memory;
#pragma omp parallel for schedule(static)
    for (long i = 0; i < side; i++)
        for (long j = 0; j < side; j++)
            plate[i * side + j] = (float)((7 * i + 13 * j) % 100);
    return plate;
}

static void diffuse_row(const float *up, const float *mid, const float *down, float *restrict out,
                        long last)
{
    out[0] = 0.2f * (up[0] + down[0] + mid[0] + mid[1] + mid[0]);
    for (long j = 1; j < last; j++)
        out[j] = 0.2f * (up[j] + down[j] + mid[j - 1] + mid[j + 1] + mid[j]);
    out[last] = 0.2f * (up[last] + down[last] + mid[last - 1] + mid[last] + mid[last]);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        die("usage: heat_openmp SIDE STEPS");
    long side = parse_long(argv[1], 2), steps = parse_long(argv[2], 0);
    float *plates[] = {plate_new(side), plate_new(side)};

    double start = now_seconds();
#pragma omp parallel
    for (long step = 0; step < steps; step++) {
#pragma omp for schedule(static)
        for (long i = 0; i < side; i++) {
            const float *mid = plates[step % 2] + i * side;
            diffuse_row(i > 0 ? mid - side : mid, mid, i < side - 1 ? mid + side : mid,
                        plates[1 - step % 2] + i * side, side - 1);
        }
    }
    double seconds = now_seconds() - start, squares = 0;

    for (long i = 0; i < side * side; i++)
        squares += (double)plates[steps % 2][i] * plates[steps % 2][i];
    printf("%ld steps in %.6f s, sum of squares %.3f\n", steps, seconds, squares);
    return 0;
}
