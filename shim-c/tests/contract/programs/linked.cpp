// A program that links its allocator. It calls into every part of glibc's malloc.o that libc itself
// can reach, since a static link fails if one missing name pulls that object in beside ours.
#include "support.h"
#include <new>
#include <string>

static const std::string made_before_main(1000, 'x');

static void *hand_over(void *) { return new std::string(made_before_main); }

int main() {
#ifdef LINKS_TAPMALLOC
    CHECK(on_tapmalloc());
#endif
    served(const_cast<char *>(made_before_main.data()));
    free(served(strdup("from inside libc")));
    free(served(reallocarray(nullptr, 10, 10)));
    free(served(aligned_alloc(4096, 4096)));
    fclose(fopen("/dev/null", "r"));
    delete reinterpret_cast<std::string *>(served(join(start(hand_over, nullptr))));
    try {
        alias(operator new(opaque(SIZE_MAX / 4)));
        FAIL("an impossible new returned");
    } catch (const std::bad_alloc &) {
    }
    pid_t child = fork();
    churn(1, 1000);
    join(start(churn_briefly, nullptr));
    if (child != 0)
        await_success(child);
    CHECK(mallopt(M_TOP_PAD, 0) == 1);
    malloc_trim(0);
}
