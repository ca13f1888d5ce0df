/* Raw MPI collectives on memory that is already paged in, as benches/src/bin/ranks.rs times ours.
 * usage: collectives_mpi WORK ROWS COLUMNS CALLS */
#include <mpi.h>

#include "bench.h"

enum { BATCHES = 9, PERIOD = 1009 };
enum work { SCATTER, GATHER, BROADCAST, REDUCE, REDUCE_IN_PLACE, WORKS };
static const char *const NAMES[WORKS] = {"scatter", "gather", "broadcast", "all_reduce",
                                         "all_reduce_in_place"};

static int rank, ranks, count;
static float *grid, *slab;
static double *terms, *totals;

static void call(enum work work)
{
    int part = count / ranks;
    switch (work) {
    case SCATTER:
        MPI_Scatter(grid, part, MPI_FLOAT, slab, part, MPI_FLOAT, 0, MPI_COMM_WORLD);
        break;
    case GATHER:
        MPI_Gather(slab, part, MPI_FLOAT, grid, part, MPI_FLOAT, 0, MPI_COMM_WORLD);
        break;
    case BROADCAST:
        MPI_Bcast(grid, count, MPI_FLOAT, 0, MPI_COMM_WORLD);
        break;
    case REDUCE:
        MPI_Allreduce(terms, totals, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        break;
    default:
        MPI_Allreduce(MPI_IN_PLACE, totals, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
}

static int input(int i)
{
    return (i + 7 * rank) % PERIOD;
}

static double checksum(enum work work)
{
    int length = work == SCATTER ? count / ranks : work == GATHER && rank != 0 ? 0 : count;
    double sum = 0;
    for (int i = 0; i < length; i++) {
        double value = work == SCATTER ? slab[i] : work >= REDUCE ? totals[i] : grid[i];
        sum += value * (i % 13 + 1);
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv)
{
    enum work work = 0;
    while (argc == 5 && work < WORKS && strcmp(argv[1], NAMES[work]) != 0)
        work++;
    if (argc != 5 || work == WORKS)
        die("usage: collectives_mpi WORK ROWS COLUMNS CALLS");
    count = (int)(parse_long(argv[2], 1) * parse_long(argv[3], 1));
    long calls = parse_long(argv[4], 1);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    if (work >= REDUCE) {
        terms = alloc_touched(count * sizeof *terms);
        totals = alloc_touched(count * sizeof *totals);
        for (int i = 0; i < count; i++)
            terms[i] = totals[i] = input(i);
    } else {
        grid = alloc_touched(count * sizeof *grid);
        slab = alloc_touched(count / ranks * sizeof *slab);
        for (int i = 0; i < count; i++)
            grid[i] = (float)input(i);
        if (work == GATHER)
            memcpy(slab, grid, count / ranks * sizeof *slab);
    }
    call(work);
    double sum = checksum(work);
    /* Summing in place again and again would overflow. */
    if (work >= REDUCE)
        memset(totals, 0, count * sizeof *totals);

    double times[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double started = now_seconds();
        for (long i = 0; i < calls; i++)
            call(work);
        times[batch] = (now_seconds() - started) / (double)calls;
    }
    MPI_Allreduce(MPI_IN_PLACE, times, BATCHES, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    qsort(times, BATCHES, sizeof *times, ascending);
    if (rank == 0)
        printf("{\"seconds\":%e,\"checksum\":%.0f}\n", times[BATCHES / 2], sum);
    return MPI_Finalize();
}
