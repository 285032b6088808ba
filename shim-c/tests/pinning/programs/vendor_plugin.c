/* A plugin that calls ALLOCATE, a function of a vendor's library that it is linked with. */
#include "vendors.h"

#include <dlfcn.h>

void *plugin_allocates(size_t size) {
    void *address = NULL;
#ifdef ALLOCATE
    ALLOCATE((void *)&address, size);
#endif
    return size ? address : NULL;
}

void *plugin_finds_next(const char *name) {
    void *volatile found = dlsym(RTLD_NEXT, name);
    return found;
}
