/* Thousands of blocks of one size at a time, freed newest first, oldest first or
 * every other one, on two threads. Batches outgrow a thread's cache, so this times
 * how blocks move between that cache and the heap behind it. */
#include "../bench.h"

enum { THREADS = 2, MOST = 8000, SURVIVORS = 16384 };

static size_t batches;

static void *work(void *index) {
    Random random = seeded((uintptr_t)index);
    void **batch = slots_new(MOST), **survivors = slots_new(SURVIVORS);
    size_t oldest = 0;
    uint64_t bytes = 0;
    for (size_t round = 0; round < batches; round++) {
        size_t size = skewed(&random, 8, 7), count = between(&random, 100, MOST);
        for (size_t at = 0; at < count; at++)
            batch[at] = block_new(size);
        for (size_t at = 0; at < count; at += 97) {
            bytes += block_free(survivors[oldest]);
            survivors[oldest] = batch[at];
            batch[at] = NULL;
            oldest = (oldest + 1) % SURVIVORS;
        }
        if (round % 3 == 0) {
            for (size_t at = count; at--;)
                bytes += block_free(batch[at]);
        } else {
            size_t stride = round % 3;
            for (size_t first = 0; first < stride; first++)
                for (size_t at = first; at < count; at += stride)
                    bytes += block_free(batch[at]);
        }
    }
    free(batch);
    return (void *)(bytes + slots_free(survivors, SURVIVORS));
}

int main(int argc, char **argv) {
    batches = scaled(argc, argv, 500);
    return finish(on_threads(THREADS, work));
}
