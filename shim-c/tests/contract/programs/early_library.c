/* A library that registers fork handlers before anything has allocated. The loader runs its
 * constructor before an ordinary one of a preloaded library. */
#include "support.h"

int atfork_calls;
bool atfork_allocates;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void allocate_under_library_lock(void) {
    pthread_mutex_lock(&lock);
    churn(1, 50);
    pthread_mutex_unlock(&lock);
}

static void count_call(void) {
    atfork_calls++;
    if (atfork_allocates)
        churn(atfork_calls, 50);
}

static void before_fork(void) {
    pthread_mutex_lock(&lock);
    count_call();
}

static void after_fork(void) {
    count_call();
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void register_handlers(void) {
    CHECK(pthread_atfork(before_fork, after_fork, after_fork) == 0);
}
