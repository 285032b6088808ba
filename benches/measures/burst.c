/* RSS after a burst is freed, with no call of malloc_trim. The program goes on with
 * light work, which it also did during the burst, so the burst does not lie neatly
 * at the top of the heap. */
#include "../bench.h"

enum { BURST_BYTES = 256 * MIB, LIVE = 1000 };

static void *live[LIVE];

static void light_work(Random *random, size_t steps) {
    while (steps--) {
        void **slot = &live[below(random, LIVE)];
        block_free(*slot);
        *slot = block_new(skewed(random, 16, 10));
    }
}

int main(void) {
    Random random = seeded(0);
    void **newest = NULL;
    for (size_t bytes = 0, count = 0; bytes < BURST_BYTES; count++) {
        size_t size = skewed(&random, 32, count % 64 ? 6 : 12);
        void **block = block_new(size);
        block[1] = newest;
        newest = block;
        bytes += size;
        if (count % 1024 == 0)
            light_work(&random, 1);
    }
    printf("burst_kib %ld\n", resident_kib("Rss:"));
    while (newest) {
        void **older = newest[1];
        block_free(newest);
        newest = older;
    }
    printf("freed_kib %ld\n", resident_kib("Rss:"));

    static const unsigned milliseconds[] = {100, 1000, 3000};
    uint64_t began = nanoseconds(CLOCK_MONOTONIC);
    for (size_t at = 0; at < sizeof milliseconds / sizeof *milliseconds; at++) {
        while (nanoseconds(CLOCK_MONOTONIC) - began < milliseconds[at] * UINT64_C(1000000)) {
            light_work(&random, 200);
            usleep(1000);
        }
        printf("after_%u_ms_kib %ld\n", milliseconds[at], resident_kib("Rss:"));
    }
    return 0;
}
