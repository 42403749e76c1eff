/* Reads pairs of 16-byte numbers and writes their sum, product, minimum and
 * maximum, as the compiler computes them for the type T. */
#include <stdio.h>

int main(void) {
    T x[2];
    while (fread(x, sizeof x, 1, stdin) == 1) {
        T a = x[0], b = x[1];
        T results[] = {a + b, a * b, a < b ? a : b, a > b ? a : b};
        if (a != a || b != b) results[2] = results[3] = a + b;
        fwrite(results, sizeof results, 1, stdout);
    }
    return 0;
}
