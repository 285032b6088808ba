/* The first example of docs/device-memory.md, for the test doubles of CUDA's libraries. */
#include <assert.h>
#include <tapmalloc.h>

int cudaMalloc(void **buffer, size_t size);

int main(void) {
    void *buffer = NULL;
    size_t size = 4096;
    tapmalloc_device_hook(TAPMALLOC_VENDOR_CUDA);
    cudaMalloc(&buffer, size);
    assert(tapmalloc_memory_type(buffer) == TAPMALLOC_MEMORY_CUDA);
}
