// A program that replaces only the base forms of new and delete. The standard routes the rest to
// them, and this program's blocks are nothing that `free` would take.
#include "support.h"
#include <new>

#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wsized-deallocation"

static const std::align_val_t WIDE{256};
alignas(256) static char only_block[256];
static int news, deletes;

void *operator new(size_t) { return news++, alias(only_block); }
void *operator new(size_t, std::align_val_t) { return news++, alias(only_block); }
void operator delete(void *block) noexcept { deletes += block == only_block; }
void operator delete(void *block, std::align_val_t) noexcept { deletes += block == only_block; }

static void other_forms_reach_replaced_ones(void) {
    operator delete(operator new(8), 8);
    operator delete(operator new(8, std::nothrow), std::nothrow);
    operator delete[](operator new[](8));
    operator delete[](operator new[](8), 8);
    operator delete[](operator new[](8, std::nothrow), std::nothrow);
    operator delete(operator new(8, WIDE), 8, WIDE);
    operator delete(operator new(8, WIDE, std::nothrow), WIDE, std::nothrow);
    operator delete[](operator new[](8, WIDE), WIDE);
    operator delete[](operator new[](8, WIDE), 8, WIDE);
    operator delete[](operator new[](8, WIDE, std::nothrow), WIDE, std::nothrow);
    CHECK_THAT(news, ==, 10);
    CHECK_THAT(deletes, ==, 10);
}

MAIN(CASE(other_forms_reach_replaced_ones))
