/* The defaults and the call of docs/configuration.md. */
#include <tapmalloc.h>

TAPMALLOC_DEFAULT(background, "on");
TAPMALLOC_DEFAULT(trim_threshold, "64 MiB");

#pragma weak tapmalloc_set

int main(void) {
    if (tapmalloc_set != NULL && tapmalloc_set("arena_max", "4") != 0)
        return 1;
}
