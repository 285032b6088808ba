/* A library that knows nothing of tapmalloc, and releases pages. */
#include <stdlib.h>
#include <sys/mman.h>

char plugin_data[1 << 17];

int plugin_unmap(void *address, size_t size) { return munmap(address, size); }

__attribute__((constructor)) static void unmap_at_load(void) {
    const char *address = getenv("PLUGIN_UNMAPS");
    if (address)
        munmap((void *)strtoul(address, NULL, 16), 1);
}
