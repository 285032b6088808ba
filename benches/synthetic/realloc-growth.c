/* Growth by realloc: strings that grow to fit each piece, vectors that grow by
 * half and are then shrunk to fit, and one log that grows to 32 MiB. All grow at
 * the same time, so that they stand in each other's way. */
#include "../bench.h"

enum { STRINGS = 2000, VECTORS = 32 };

typedef struct {
    unsigned char *bytes;
    size_t length, limit;
} Buffer;

static void resize(Buffer *buffer, size_t length) {
    size_t kept = length < buffer->length ? length : buffer->length;
    buffer->bytes = realloc(buffer->bytes, length);
    require(buffer->bytes != NULL, "out of memory");
    require(!kept || (buffer->bytes[0] == 7 && buffer->bytes[kept - 1] == 7), "realloc lost data");
    memset(buffer->bytes + kept, 7, length - kept);
    buffer->length = length;
}

static size_t restart(Buffer *buffer, size_t limit) {
    size_t length = buffer->length;
    free(buffer->bytes);
    *buffer = (Buffer){NULL, 0, limit};
    return length;
}

int main(int argc, char **argv) {
    static Buffer strings[STRINGS], vectors[VECTORS], log;
    size_t steps = scaled(argc, argv, 1200000);
    Random random = seeded(0);
    uint64_t bytes = 0;
    for (size_t step = 0; step < steps; step++) {
        Buffer *string = &strings[below(&random, STRINGS)];
        if (string->length >= string->limit)
            bytes += restart(string, skewed(&random, 32, 7));
        resize(string, string->length + between(&random, 1, 48));
        if (step % 64 == 0) {
            Buffer *vector = &vectors[below(&random, VECTORS)];
            if (vector->length == vector->limit)
                bytes += restart(vector, skewed(&random, 256, 12));
            resize(vector, vector->length > vector->limit ? vector->limit : vector->length * 3 / 2 + 32);
        }
        if (step % 4096 == 0) {
            if (log.length >= log.limit)
                bytes += restart(&log, 32 * MIB);
            resize(&log, log.length + 64 * KIB);
        }
    }
    return finish(bytes);
}
