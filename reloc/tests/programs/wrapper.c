/* A preloaded wrapper that finds the next definition at its first call. */
#include <dlfcn.h>

int toupper(int value) {
    static int (*next)(int);
    if (!next)
        next = (int (*)(int))dlsym(RTLD_NEXT, "toupper");
    return next(value) + 200;
}
