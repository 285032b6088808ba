/* Three thread pools take turns at large requests, twice each, and park in between.
 *
 * A request loads rows, writes them to a buffer that grows by doubling, frees both and
 * keeps a small summary until the thread's next request. */
#include "timetable.h"

enum { POOLS = 3, THREADS_IN_POOL = 8, TURNS = 6, FIRST_STEP = 50, TURN = 75, LOADING = 30 };

typedef struct {
    char *bytes;
    size_t length, capacity;
} Buffer;

static void append(Buffer *buffer, size_t length) {
    while (buffer->length + length > buffer->capacity) {
        buffer->capacity = buffer->capacity ? 2 * buffer->capacity : 4 * KIB;
        buffer->bytes = realloc(buffer->bytes, buffer->capacity);
        require(buffer->bytes != NULL, "out of memory");
    }
    memset(buffer->bytes + buffer->length, 'r', length);
    buffer->length += length;
}

/* Each pool has its own kind of rows: small, middling or large. */
static uint64_t request(size_t pool, size_t first_step, Random *random, void **summary) {
    size_t wanted = between(random, 2 * MIB, 10 * MIB), loaded = 0;
    Chain rows = {0};
    Buffer reply = {0};
    for (size_t step = 0; step < LOADING; step++) {
        await_step(first_step + step);
        while (loaded < wanted * (step + 1) / LOADING) {
            size_t size = skewed(random, 32 << 4 * pool, 5);
            chain_grow(&rows, size);
            append(&reply, size / 3);
            loaded += size;
        }
    }
    uint64_t bytes = block_free(*summary);
    *summary = block_new(skewed(random, 128, 4));
    await_step(first_step + LOADING + between(random, 10, 30));
    free(reply.bytes);
    return bytes + reply.length + chain_free(&rows);
}

static void *work(void *argument) {
    size_t index = (uintptr_t)argument, pool = index / THREADS_IN_POOL;
    Random random = seeded(index);
    void *summary = NULL;
    uint64_t bytes = 0;
    for (size_t turn = pool; turn < TURNS; turn += POOLS)
        bytes += request(pool, FIRST_STEP + turn * TURN, &random, &summary);
    park();
    return (void *)(uintptr_t)(bytes + block_free(summary));
}

int main(int argc, char **argv) {
    timetable_begin(argc, argv);
    return serve(POOLS * THREADS_IN_POOL, work);
}
