/* A tiny program: a few blocks and a line of output. With any argument it reports
 * its resident size; without, it does as little as it can, to time start-up. */
#include "../bench.h"

int main(int argc, char **argv) {
    (void)argv;
    static const size_t sizes[] = {24, 100, 600, 5000};
    size_t bytes = 0;
    for (size_t at = 0; at < sizeof sizes / sizeof *sizes; at++)
        bytes += block_free(block_new(sizes[at]));
    printf("bytes %zu\n", bytes);
    if (argc > 1)
        printf("resident_kib %ld\nanonymous_kib %ld\n", resident_kib("Rss:"), resident_kib("Anonymous:"));
    return 0;
}
