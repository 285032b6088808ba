// Allocates from 256 stacks about 30 frames deep, and does next to nothing else.
// Usage: call-tree THOUSANDS_OF_ALLOCATIONS THREADS
#include <pthread.h>
#include <stdlib.h>

enum { LIVE = 1024, SHARED_FRAMES = 20, VARYING_FRAMES = 4 };

struct state {
    long allocations;
    unsigned long random;
    void *volatile blocks[LIVE];
    volatile int depth;
};

// Each level calls the next from one of four places.
__attribute__((noipa)) static void branch(struct state *state, int levels, unsigned long bits) {
    if (levels == 0) {
        void *volatile *slot = &state->blocks[bits % LIVE];
        free(*slot);
        *slot = malloc(16 + (bits >> 10) % 16 * 16);
        return;
    }
#define CASE(way)                                                                                  \
    case way:                                                                                      \
        branch(state, levels - 1, bits >> 2);                                                      \
        state->depth = way;                                                                        \
        break;
    switch (bits % 4) { CASE(0) CASE(1) CASE(2) CASE(3) }
}

__attribute__((noipa)) static void descend(struct state *state, int levels) {
    if (levels > 0) {
        descend(state, levels - 1);
    } else {
        for (long count = 0; count < state->allocations; count++) {
            state->random = state->random * 6364136223846793005 + 1;
            branch(state, VARYING_FRAMES, state->random >> 32);
        }
    }
    state->depth = levels;
}

static void *work(void *allocations) {
    struct state state = {.allocations = *(long *)allocations};
    descend(&state, SHARED_FRAMES);
    for (int index = 0; index < LIVE; index++) {
        free(state.blocks[index]);
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t threads[64];
    int others = count == 3 ? atoi(arguments[2]) - 1 : -1;
    if (others < 0 || others > 64) {
        return 2;
    }
    long allocations = atol(arguments[1]) * 1000 / (others + 1);
    for (int index = 0; index < others; index++) {
        pthread_create(&threads[index], NULL, work, &allocations);
    }
    work(&allocations);
    for (int index = 0; index < others; index++) {
        pthread_join(threads[index], NULL);
    }
}
