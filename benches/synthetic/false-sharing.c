/* Neighbouring small blocks are dealt out to two threads, which free them and then
 * allocate and write blocks of that size. An allocator that gives the dealt blocks
 * back to their new holders makes the threads fight over cache lines. */
#include "../bench.h"

enum { THREADS = 2, EACH = 4, HANDED = THREADS * EACH, SIZE = 8, WRITES = 1000 };

static size_t rounds;
static void *handed[HANDED];

static void *work(void *index) {
    for (size_t at = (uintptr_t)index; at < HANDED; at += THREADS)
        free(handed[at]);
    uint64_t sum = 0;
    for (size_t round = 0; round < rounds; round++) {
        volatile uint64_t *counters[EACH];
        for (size_t at = 0; at < EACH; at++) {
            counters[at] = malloc(SIZE);
            require(counters[at] != NULL, "out of memory");
            *counters[at] = 0;
        }
        for (size_t write = 0; write < WRITES; write++)
            *counters[write % EACH] += write;
        for (size_t at = 0; at < EACH; at++) {
            sum += *counters[at];
            free((void *)counters[at]);
        }
    }
    return (void *)sum;
}

int main(int argc, char **argv) {
    rounds = scaled(argc, argv, 30000);
    for (size_t at = 0; at < HANDED; at++)
        handed[at] = block_new(SIZE);
    return finish(on_threads(THREADS, work));
}
