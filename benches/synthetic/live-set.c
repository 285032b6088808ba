/* Random sizes over a large live set: half a million blocks of 8 bytes to 1 KiB,
 * some replaced far more often than others. Cache misses decide it. */
#include "../bench.h"

enum { LIVE = 1 << 19 };

int main(int argc, char **argv) {
    size_t steps = scaled(argc, argv, 500000);
    Random random = seeded(0);
    void **live = slots_new(LIVE);
    uint64_t bytes = 0;
    for (size_t slot = 0; slot < LIVE; slot++)
        live[slot] = block_new(skewed(&random, 8, 7));
    while (steps--) {
        size_t rank = below(&random, LIVE >> below(&random, 10));
        /* An odd factor scatters the busy slots among the quiet ones. */
        void **slot = &live[rank * 40503 % LIVE];
        bytes += block_free(*slot);
        *slot = block_new(skewed(&random, 8, 7));
    }
    return finish(bytes + slots_free(live, LIVE));
}
