/* Blocks of 1 KiB to 1 MiB replaced at random, every page touched: too large for
 * slabs and mostly too small to deserve a mapping of their own. */
#include "../bench.h"

enum { LIVE = 600 };

int main(int argc, char **argv) {
    size_t steps = scaled(argc, argv, 60000);
    Random random = seeded(0);
    void **live = slots_new(LIVE);
    uint64_t bytes = 0;
    while (steps--) {
        void **slot = &live[below(&random, LIVE)];
        bytes += block_free(*slot);
        *slot = block_new(skewed(&random, KIB, 10));
    }
    return finish(bytes + slots_free(live, LIVE));
}
