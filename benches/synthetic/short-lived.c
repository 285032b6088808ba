/* Short-lived small blocks: each request builds a few dozen temporaries and drops
 * them, and keeps one result for a while. Almost all fast path. */
#include "../bench.h"

enum { MOST_TEMPORARIES = 48, KEPT = 2048 };

int main(int argc, char **argv) {
    size_t requests = scaled(argc, argv, 300000);
    Random random = seeded(0);
    void **kept = slots_new(KEPT);
    uint64_t bytes = 0;
    while (requests--) {
        void *temporaries[MOST_TEMPORARIES];
        size_t count = between(&random, 4, MOST_TEMPORARIES);
        for (size_t index = 0; index < count; index++)
            temporaries[index] = block_new(skewed(&random, 8, 5));
        void **slot = &kept[below(&random, KEPT)];
        bytes += block_free(*slot);
        *slot = block_new(skewed(&random, 8, 5));
        for (size_t index = 0; index < count; index++)
            bytes += block_free(temporaries[index]);
    }
    return finish(bytes + slots_free(kept, KEPT));
}
