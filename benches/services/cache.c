/* Four threads share a cache of 48 MiB that evicts its least recently used entries.
 *
 * New values drift from small to large and back, while popular entries of the earlier
 * sizes stay. For the last third the cache is full and the traffic is light. */
#include "timetable.h"

#include <sys/queue.h>

enum { THREADS = 4, KEY_BITS = 18, BUDGET = 48 * MIB, BUSY_STEPS = 1000, REQUESTS_IN_STEP = 100 };

/* The smallest new value, in each tenth of the busy time. */
static const size_t drift[] = {128, 256, 256, 512, 1024, 4096, 2048, 512, 256, 128};

typedef struct Entry {
    TAILQ_ENTRY(Entry) by_age;
    size_t key;
    void *value;
} Entry;

TAILQ_HEAD(Entries, Entry);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct Entries oldest_first = TAILQ_HEAD_INITIALIZER(oldest_first);
static Entry *entries[1 << KEY_BITS];
static size_t held;

static void evict(void) {
    Entry *entry = TAILQ_FIRST(&oldest_first);
    TAILQ_REMOVE(&oldest_first, entry, by_age);
    entries[entry->key] = NULL;
    held -= block_free(entry->value) + sizeof *entry;
    free(entry);
}

/* A miss stores a value of `size` bytes. */
static void look_up(size_t key, size_t size) {
    pthread_mutex_lock(&lock);
    Entry *entry = entries[key];
    if (entry) {
        TAILQ_REMOVE(&oldest_first, entry, by_age);
    } else {
        held += size + sizeof *entry;
        while (held > BUDGET)
            evict();
        entry = entries[key] = malloc(sizeof *entry);
        require(entry != NULL, "out of memory");
        *entry = (Entry){.key = key, .value = block_new(size)};
    }
    TAILQ_INSERT_TAIL(&oldest_first, entry, by_age);
    pthread_mutex_unlock(&lock);
}

static void *work(void *argument) {
    Random random = seeded((uintptr_t)argument);
    uint64_t asked = 0;
    for (size_t step = 0; step < STEPS; step++) {
        await_step(step);
        int busy = step < BUSY_STEPS;
        size_t least = busy ? drift[step * 10 / BUSY_STEPS] : drift[9];
        for (size_t count = busy ? REQUESTS_IN_STEP : 1; count > 0; count--) {
            /* One request in four is for a popular key. */
            size_t key = below(&random, 4) ? below(&random, 1 << KEY_BITS)
                                           : skewed(&random, 1, KEY_BITS - 4);
            size_t size = skewed(&random, least, 3);
            look_up(key, size);
            asked += size;
        }
    }
    park();
    return (void *)(uintptr_t)asked;
}

int main(int argc, char **argv) {
    timetable_begin(argc, argv);
    return serve(THREADS, work);
}
