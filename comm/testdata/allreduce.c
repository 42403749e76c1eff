// The twin of BenchmarkAllreduce, for an MPI library: the same lengths, batches and median.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCHES = 9, FEWEST_CALLS = 2, MOST_CALLS = 2000, BATCH_BYTES = 32 << 20 };

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a;
    double y = *(const double *)b;
    return (x > y) - (x < y);
}

static double seconds_per_call(const void *operands, double *results, int count)
{
    int calls = BATCH_BYTES / (int)sizeof(double) / count;
    calls = calls < FEWEST_CALLS ? FEWEST_CALLS : calls;
    calls = calls > MOST_CALLS ? MOST_CALLS : calls;
    double times[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int call = 0; call < calls; call++)
            MPI_Allreduce(operands, results, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        times[batch] = MPI_Wtime() - start;
    }
    qsort(times, BATCHES, sizeof times[0], ascending);
    return times[BATCHES / 2] / calls;
}

int main(int argc, char **argv)
{
    static const int lengths[] = {8, 4 << 10, 64 << 10, 1 << 20, 8 << 20, 64 << 20};
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (size_t i = 0; i < sizeof lengths / sizeof lengths[0]; i++) {
        int count = lengths[i] / (int)sizeof(double);
        double *values = malloc(2 * (size_t)lengths[i]);
        if (values == NULL)
            return MPI_Abort(MPI_COMM_WORLD, 1);
        for (int j = 0; j < 2 * count; j++)
            values[j] = j;
        double in_place = seconds_per_call(MPI_IN_PLACE, values, count);
        double apart = seconds_per_call(values + count, values, count);
        if (rank == 0)
            printf("%9d B %12.0f ns in place %12.0f ns with two buffers\n", lengths[i], in_place * 1e9, apart * 1e9);
        free(values);
    }
    return MPI_Finalize();
}
