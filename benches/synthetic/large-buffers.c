/* A dozen buffers of 5 to 25 MiB, replaced at random and written in full. Won by
 * not faulting the same memory in twice. */
#include "../bench.h"

enum { LIVE = 12 };

int main(int argc, char **argv) {
    size_t steps = scaled(argc, argv, 36);
    Random random = seeded(0);
    void **live = slots_new(LIVE);
    uint64_t bytes = 0;
    while (steps--) {
        void **slot = &live[below(&random, LIVE)];
        size_t size = between(&random, 5 * MIB, 25 * MIB);
        bytes += block_free(*slot);
        *slot = block_new(size);
        memset((char *)*slot + 4, 7, size - 5);
    }
    return finish(bytes + slots_free(live, LIVE));
}
