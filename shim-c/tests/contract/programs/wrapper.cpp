// A program whose malloc is a wrapper, in the program itself or in a library that comes first.
#include "support.h"
#include <new>
#ifdef IN_A_LIBRARY
extern "C" volatile long mallocs, frees, failures_to_come;
#else
#include "counting_malloc.h"
#endif

extern "C" long use_every_operator();

static void program_wraps_malloc(void) {
    churn(1, 1000);
    join(start(churn_briefly, nullptr));
    free(served(strdup("from inside libc")));
    CHECK(mallocs > 1100 && frees > 1100);
}

static void new_and_delete_call_the_wrapper(void) {
    bool is_routed = are_operators_routed();
    mallocs = 0, frees = 0;
    long blocks = use_every_operator();
    CHECK_THAT(mallocs, ==, is_routed ? blocks : 0);
    CHECK_THAT(frees, ==, is_routed ? blocks : 0);
    operator delete(served(operator new(8)));
    if (!is_routed)
        return;
    failures_to_come = 1;
    CHECK(operator new[](8, std::nothrow) == nullptr);
    try {
        failures_to_come = 1;
        operator delete(operator new(8));
        FAIL("new hid the wrapper's failure");
    } catch (const std::bad_alloc &) {
    }
}

MAIN(CASE(program_wraps_malloc), CASE(new_and_delete_call_the_wrapper))
