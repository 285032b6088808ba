/* The named buffer of docs/counters.md. It is also the `./app` of the manual's commands. */
#include <stdlib.h>
#include <tapmalloc.h>

enum { count = 4096 };

static void fill(double *grid) {
    for (int index = 0; index < count; index++)
        grid[index] = index;
}

int main(void) {
    double *grid = malloc(count * sizeof *grid);
    TAPMALLOC_TRACK_BUFFER(grid, count);
    tapmalloc_phase("fill");
    fill(grid);
    tapmalloc_phase("solve");
    free(grid);
}
