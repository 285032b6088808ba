/* Two threads only allocate and two only free. Messages cross in parcels through
 * one bounded queue, so that the allocator is timed and not the queue. */
#include "../bench.h"

enum { PAIRS = 2, PARCEL = 2048, QUEUE = 64 };

static size_t parcels;
static void **queue[QUEUE];
static size_t sent, received;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_room = PTHREAD_COND_INITIALIZER, has_work = PTHREAD_COND_INITIALIZER;

static void produce(Random random) {
    for (size_t count = 0; count < parcels; count++) {
        void **parcel = slots_new(PARCEL);
        for (size_t at = 0; at < PARCEL; at++)
            parcel[at] = block_new(skewed(&random, 16, 4));
        pthread_mutex_lock(&lock);
        while (sent - received == QUEUE)
            pthread_cond_wait(&has_room, &lock);
        queue[sent++ % QUEUE] = parcel;
        pthread_mutex_unlock(&lock);
        pthread_cond_signal(&has_work);
    }
}

static uint64_t consume(void) {
    uint64_t bytes = 0;
    for (size_t count = 0; count < parcels; count++) {
        pthread_mutex_lock(&lock);
        while (sent == received)
            pthread_cond_wait(&has_work, &lock);
        void **parcel = queue[received++ % QUEUE];
        pthread_mutex_unlock(&lock);
        pthread_cond_signal(&has_room);
        bytes += slots_free(parcel, PARCEL);
    }
    return bytes;
}

static void *work(void *index) {
    if ((uintptr_t)index % 2)
        return (void *)consume();
    produce(seeded((uintptr_t)index));
    return NULL;
}

int main(int argc, char **argv) {
    parcels = scaled(argc, argv, 600);
    return finish(on_threads(2 * PAIRS, work));
}
