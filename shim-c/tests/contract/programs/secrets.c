/* Prints what should differ from run to run, so that the test can compare runs. */
#include "support.h"
#include <sys/auxv.h>
#include <sys/personality.h>

/* A block's address, where the kernel put its random bytes, and the seals of two headers. */
static void print_layout(void) {
    char *chunk = served(malloc(100 * KIB)), *next = served(malloc(200 * KIB));
    uint16_t seals[2];
    memcpy(&seals[0], alias(chunk) - 2, 2);
    memcpy(&seals[1], alias(next) - 2, 2);
    printf("%zu %lu %u\n", (size_t)chunk, getauxval(AT_RANDOM), (unsigned)seals[0] << 16 | seals[1]);
}

static void print_layout_without_randomisation(void) {
    if (personality(ADDR_NO_RANDOMIZE) == -1)
        skip("address randomisation cannot be turned off");
    execl("/proc/self/exe", "secrets", "print_layout", (char *)NULL);
    CHECK(false);
}

MAIN(CASE(print_layout), CASE(print_layout_without_randomisation))
