// Allocates as many small blocks as its argument says, and keeps them all.
#include <stdlib.h>

static void *volatile kept;

int main(int count, char **arguments) {
    long blocks = count > 1 ? atol(arguments[1]) : 0;
    for (long block = 0; block < blocks; block++) {
        kept = malloc(16 + block % 3 * 16);
        if (kept == NULL) return 1;
    }
    return 0;
}
