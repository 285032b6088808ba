/* Phases that change size class. Each fills 48 MiB with blocks of about one size
 * and frees all but a few. The peak shows whether memory moves between classes. */
#include "../bench.h"

enum { PHASE_BYTES = 48 * MIB, SMALLEST = 32, SURVIVORS = 64 };

int main(int argc, char **argv) {
    static const size_t sizes[] = {48, 700, 144, 3000, SMALLEST, 20000, 320, 1400, 88, 7000};
    size_t phases = scaled(argc, argv, 10);
    Random random = seeded(0);
    void **blocks = slots_new(PHASE_BYTES / SMALLEST), **survivors = slots_new(phases * SURVIVORS + 1);
    uint64_t bytes = 0;
    for (size_t phase = 0; phase < phases; phase++) {
        size_t size = sizes[phase % (sizeof sizes / sizeof *sizes)], count = PHASE_BYTES / size;
        for (size_t at = 0; at < count; at++)
            blocks[at] = block_new(between(&random, size - size / 8, size + size / 8));
        for (size_t kept = 0; kept < SURVIVORS; kept++) {
            void **slot = &blocks[below(&random, count)];
            survivors[phase * SURVIVORS + kept] = *slot;
            *slot = NULL;
        }
        for (size_t at = 0; at < count; at++)
            bytes += block_free(blocks[at]);
    }
    free(blocks);
    return finish(bytes + slots_free(survivors, phases * SURVIVORS));
}
