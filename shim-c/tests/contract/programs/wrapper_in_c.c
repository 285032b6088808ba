/* A C program that wraps malloc, and opens C++ code later. */
#include "support.h"

#include "counting_malloc.h"

static void a_plugins_new_calls_the_wrapper(void) {
    void *plugin = dlopen(case_arguments[0], RTLD_NOW | RTLD_LOCAL);
    CHECK(plugin != NULL);
    long (*use_every_operator)(void) = (long (*)(void))dlsym(plugin, "use_every_operator");
    mallocs = 0, frees = 0;
    long blocks = use_every_operator();
    /* Asking the loader for the C++ library would take more, and could wait for a dlopen. */
    CHECK_THAT(mallocs, ==, blocks);
    CHECK_THAT(frees, ==, mallocs);
}

MAIN(CASE(a_plugins_new_calls_the_wrapper))
