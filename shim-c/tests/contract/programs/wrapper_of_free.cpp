// A program that defines `free` alone, to count its calls.
#include "support.h"

extern "C" void __libc_free(void *);

static volatile long frees;

extern "C" void free(void *block) noexcept {
    frees = frees + 1;
    __libc_free(block);
}

static void delete_calls_a_wrapper_of_free(void) {
    frees = 0;
    operator delete(served(operator new(8)));
    CHECK_THAT(frees, ==, are_operators_routed() ? 1 : 0);
}

MAIN(CASE(delete_calls_a_wrapper_of_free))
