/* Reads an operation, a kind, a size and two vectors at a time, and writes what mpi/core makes of them. */
#include <stdint.h>
#include <stdio.h>

#include "reduce.h"

int main(void)
{
    static char memory[2][1 << 16];
    char *elements = memory[0] + 1;
    char *operands = memory[1] + 3;
    for (uint32_t head[3]; fread(head, sizeof head, 1, stdin) == 1;) {
        dense_kernel kernel = reduce_dense_in_c(head[0], head[1]);
        size_t bytes = head[2];
        if (kernel == NULL || fread(elements, bytes, 1, stdin) != 1 || fread(operands, bytes, 1, stdin) != 1) {
            fprintf(stderr, "no kernel or no data for operation %u on kind %u\n", head[0], head[1]);
            return 1;
        }
        kernel(elements, operands, bytes);
        fwrite(elements, bytes, 1, stdout);
    }
    return 0;
}
