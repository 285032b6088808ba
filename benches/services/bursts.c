/* Two bursts of traffic, a large one and a smaller, with idle spells after them.
 *
 * Requests pile up while a burst lasts, and the backlog is then worked off, each request
 * by another thread than the one that read it. A few leave a session behind, which
 * outlives the burst. Between bursts the workers sleep. */
#include "timetable.h"

enum { WORKERS = 8, RISE = 60, FALL = 40, MOST_IN_STEP = 12, SESSIONS = 64 };

static const struct {
    size_t first_step, requests_in_step;
} bursts[] = {{50, MOST_IN_STEP}, {400, MOST_IN_STEP / 2}};

static Chain backlogs[WORKERS][RISE * MOST_IN_STEP];
static void *sessions[WORKERS][SESSIONS];
static pthread_barrier_t handover;

/* A body, and the fields parsed out of it. */
static void read_request(Chain *request, Random *random) {
    chain_grow(request, skewed(random, KIB, 6));
    for (size_t fields = between(random, 10, 90); fields > 0; fields--)
        chain_grow(request, skewed(random, 24, 5));
}

static void *work(void *argument) {
    size_t index = (uintptr_t)argument;
    Random random = seeded(index);
    uint64_t bytes = 0;
    for (size_t burst = 0; burst < sizeof bursts / sizeof *bursts; burst++) {
        size_t first = bursts[burst].first_step, count = RISE * bursts[burst].requests_in_step;
        for (size_t request = 0; request < count; request++) {
            await_step(first + request * RISE / count);
            read_request(&backlogs[index][request], &random);
            if (below(&random, 16) == 0) {
                void **session = &sessions[index][below(&random, SESSIONS)];
                bytes += block_free(*session);
                *session = block_new(skewed(&random, 64, 4));
            }
        }
        pthread_barrier_wait(&handover);
        for (size_t request = 0; request < count; request++) {
            await_step(first + RISE + request * FALL / count);
            bytes += chain_free(&backlogs[(index + 1) % WORKERS][request]);
        }
        pthread_barrier_wait(&handover);
    }
    park();
    return (void *)(uintptr_t)bytes;
}

int main(int argc, char **argv) {
    timetable_begin(argc, argv);
    pthread_barrier_init(&handover, NULL, WORKERS);
    return serve(WORKERS, work);
}
