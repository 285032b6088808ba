// C++ new and delete. Also built as a plugin, for a C host that keeps libstdc++ out of sight.
#include "support.h"
#include <new>
#include <sys/resource.h>

static const std::align_val_t WIDE{256};
static const size_t IMPOSSIBLE = size_t{1} << 58;

static void *wide(void *block) {
    CHECK(is_aligned(served(block), size_t(WIDE)));
    return block;
}

static void every_form_of_new_and_delete(void) {
    size_t before = in_use();
    for (size_t round = 0; round < 4000; round++) {
        size_t size = round % 2 ? 5 * round : round % 100;
        operator delete(served(operator new(size)));
        operator delete(served(operator new(size)), size);
        operator delete(served(operator new(size, std::nothrow)), std::nothrow);
        operator delete[](served(operator new[](size)));
        operator delete[](served(operator new[](size)), size);
        operator delete[](served(operator new[](size, std::nothrow)), std::nothrow);
        operator delete(wide(operator new(size, WIDE)), WIDE);
        operator delete(wide(operator new(size, WIDE)), size, WIDE);
        operator delete(wide(operator new(size, WIDE, std::nothrow)), WIDE, std::nothrow);
        operator delete[](wide(operator new[](size, WIDE)), WIDE);
        operator delete[](wide(operator new[](size, WIDE)), size, WIDE);
        operator delete[](wide(operator new[](size, WIDE, std::nothrow)), WIDE, std::nothrow);
    }
    operator delete(nullptr);
    operator delete(nullptr, 8);
    operator delete[](nullptr, 8, WIDE);
    CHECK_THAT(in_use(), <, before + 4 * MIB);
}

static int handler_calls;

static void give_up_at_the_third_call(void) {
    if (++handler_calls == 3)
        std::set_new_handler(nullptr);
}

template <typename Call> static bool throws_after_handler(Call call) {
    handler_calls = 0;
    std::set_new_handler(give_up_at_the_third_call);
    try {
        call();
    } catch (const std::bad_alloc &) {
        return handler_calls == 3;
    }
    return false;
}

extern "C" void impossible_new_throws(void) {
    CHECK(throws_after_handler([] { alias(operator new(IMPOSSIBLE)); }));
    CHECK(throws_after_handler([] { alias(operator new[](opaque(SIZE_MAX))); }));
    CHECK(throws_after_handler([] { alias(operator new(IMPOSSIBLE, WIDE)); }));
    CHECK(throws_after_handler([] { alias(operator new[](IMPOSSIBLE, WIDE)); }));
}

extern "C" void impossible_nothrow_new_is_null(void) {
    std::set_new_handler([] {
        handler_calls++;
        throw std::bad_alloc();
    });
    handler_calls = 0;
    CHECK(operator new(IMPOSSIBLE, std::nothrow) == nullptr);
    CHECK(operator new[](IMPOSSIBLE, std::nothrow) == nullptr);
    CHECK(operator new(IMPOSSIBLE, WIDE, std::nothrow) == nullptr);
    CHECK(operator new[](IMPOSSIBLE, WIDE, std::nothrow) == nullptr);
    CHECK_THAT(handler_calls, ==, 4);
}

static void new_handler_makes_room(void) {
    const rlimit limit = {GIB, GIB};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    static void *reserve = operator new(600 * MIB);
    std::set_new_handler([] {
        CHECK(++handler_calls == 1);
        operator delete(reserve);
    });
    operator delete(served(operator new(600 * MIB)));
    CHECK_THAT(handler_calls, ==, 1);
}

MAIN(CASE(every_form_of_new_and_delete), CASE(impossible_new_throws), CASE(impossible_nothrow_new_is_null),
     CASE(new_handler_makes_room))
