/* A plugin that trades blocks with its host. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

void *plugin_allocate(size_t size) { return malloc(size); }
void *plugin_allocate_zeroed(size_t size) { return calloc(1, size); }
void *plugin_allocate_aligned(size_t size) { return aligned_alloc(64, size); }
void *plugin_resize(void *block, size_t size) { return realloc(block, size); }
size_t plugin_measure(void *block) { return malloc_usable_size(block); }
void plugin_release(void *block) { free(block); }

/* The loader allocates this for each thread, at the first use. */
static __thread char buffer[5000];
void *plugin_use_thread_local(void *unused) { return memset(buffer, 1, sizeof buffer), unused; }

static void *from_constructor;
__attribute__((constructor)) static void construct(void) { from_constructor = malloc(100); }
void *plugin_constructor_block(void) { return from_constructor; }
