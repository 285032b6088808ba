/* Waves of threads build up filled objects, a few of them large, and trade some
 * through a shared table. What is in the table outlives its thread. */
#include "../bench.h"

enum { THREADS = 4, STEPS = 100000, SHARED = 4096 };

static void *shared[SHARED];
static size_t wave;

static void *object_new(Random *random) {
    size_t rarity = below(random, 4000);
    size_t size = rarity == 0   ? skewed(random, 32 * KIB, 4)
                  : rarity < 40 ? skewed(random, KIB, 4)
                                : skewed(random, 16, 4);
    char *object = block_new(size);
    memset(object + 4, 7, size - 5);
    return object;
}

static void *work(void *index) {
    Random random = seeded(wave * THREADS + (uintptr_t)index);
    void **own = slots_new(STEPS);
    size_t count = 0;
    uint64_t bytes = 0;
    for (size_t step = 0; step < STEPS; step++) {
        own[count++] = object_new(&random);
        void **slot = &own[below(&random, count)];
        size_t fate = below(&random, 8);
        if (fate < 2) {
            *slot = __atomic_exchange_n(&shared[below(&random, SHARED)], *slot, __ATOMIC_ACQ_REL);
        } else if (fate < 6) {
            bytes += block_free(*slot);
            *slot = own[--count];
        }
    }
    return (void *)(bytes + slots_free(own, count));
}

int main(int argc, char **argv) {
    size_t waves = scaled(argc, argv, 4);
    uint64_t bytes = 0;
    for (wave = 0; wave < waves; wave++)
        bytes += on_threads(THREADS, work);
    for (size_t slot = 0; slot < SHARED; slot++)
        bytes += block_free(shared[slot]);
    return finish(bytes);
}
