// A program that counts its calls by defining malloc and passing them on, as profilers and test
// frameworks do. Our `new` and `delete` go straight to the heap, which is a stated difference.
#include "support.h"
#include <new>

extern "C" void *__libc_malloc(size_t);
extern "C" void __libc_free(void *);

static volatile long mallocs, frees;

extern "C" void *malloc(size_t size) noexcept {
    mallocs = mallocs + 1;
    return __libc_malloc(size);
}

extern "C" void free(void *block) noexcept {
    frees = frees + 1;
    __libc_free(block);
}

static void program_wraps_malloc(void) {
    churn(1, 1000);
    join(start(churn_briefly, nullptr));
    free(served(strdup("from inside libc")));
    CHECK(mallocs > 1100 && frees > 1100);
    mallocs = 0, frees = 0;
    operator delete(served(operator new(8)));
    operator delete[](served(operator new[](8, std::nothrow)));
    CHECK_THAT(mallocs, ==, on_tapmalloc() ? 0 : 2);
    CHECK_THAT(frees, ==, on_tapmalloc() ? 0 : 2);
}

MAIN(CASE(program_wraps_malloc))
