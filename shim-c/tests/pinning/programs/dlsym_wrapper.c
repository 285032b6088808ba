/* A preloaded wrapper of dlsym, as tools that share out a GPU have. It looks for the next each time. */
#include <dlfcn.h>

void *dlsym(void *handle, const char *name) {
    __typeof__(dlsym) *next = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    return next(handle, name);
}
