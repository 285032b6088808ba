// Built twice, with another NAME and SIZE, into libraries that are alike in all else.
#include <stdlib.h>

void *volatile kept;

__attribute__((noinline)) void NAME(void) { kept = malloc(SIZE); }

void run(void) {
    NAME();
    kept = NULL;
}
