#include <stdio.h>
#include <stdlib.h>
#include <tapmalloc.h>

static int put(const void *bytes, size_t size, void *file) {
    return fwrite(bytes, 1, size, file) != size;
}

int main(void) {
    tapmalloc_profile_start(512 << 10);
    void *volatile block = malloc(50 << 20);

    tapmalloc_stats stats;
    tapmalloc_read_stats(&stats, sizeof stats);
    printf("%zu of %zu resident bytes are live\n", stats.live, stats.resident);

    FILE *file = tmpfile();
    int error = tapmalloc_profile_write(put, file);
    free(block);
    return error != 0 || ftell(file) == 0 || stats.live < 50 << 20;
}
