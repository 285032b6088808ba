/* Mixed sizes up to 16 KiB on four threads. Each replaces runs of its blocks, and
 * leaves every eighth run for its neighbour to free. */
#include "../bench.h"

enum { THREADS = 4, LIVE = 4096, RUN = 32 };

static size_t runs;
static void **mailboxes[THREADS];

static uint64_t swap_mail(size_t thread, void **parcel) {
    void **found = __atomic_exchange_n(&mailboxes[thread], parcel, __ATOMIC_ACQ_REL);
    return found ? slots_free(found, RUN) : 0;
}

static void *work(void *argument) {
    size_t self = (uintptr_t)argument;
    Random random = seeded(self);
    void **live = slots_new(LIVE);
    uint64_t bytes = 0;
    for (size_t run = 0; run < runs; run++) {
        void **slots = &live[below(&random, LIVE - RUN)];
        if (run % 8 == 0) {
            void **parcel = memcpy(slots_new(RUN), slots, RUN * sizeof *slots);
            bytes += swap_mail((self + 1) % THREADS, parcel) + swap_mail(self, NULL);
        } else {
            for (size_t at = 0; at < RUN; at++)
                bytes += block_free(slots[at]);
        }
        /* Half the sizes are mostly small; half are spread evenly. */
        for (size_t at = 0; at < RUN; at++)
            slots[at] = block_new(at % 2 ? skewed(&random, 16, 10) : between(&random, 16, 16 * KIB));
    }
    return (void *)(bytes + slots_free(live, LIVE));
}

int main(int argc, char **argv) {
    runs = scaled(argc, argv, 12000);
    uint64_t bytes = on_threads(THREADS, work);
    for (size_t thread = 0; thread < THREADS; thread++)
        bytes += swap_mail(thread, NULL);
    return finish(bytes);
}
