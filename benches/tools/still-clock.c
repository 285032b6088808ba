/* Preloaded under valgrind, which makes a program some fifty times slower and gives it no
 * vDSO. The allocators' timers would then fire far more often than in a real run, and each
 * reading of the clock would count as a system call. This clock moves a microsecond for
 * each reading. Valgrind redirects libc's function itself, however a caller found it. */
#include <stdint.h>
#include <time.h>
#include <valgrind/valgrind.h>

int I_REPLACE_SONAME_FNNAME_ZU(libcZdsoZa, clock_gettime)(clockid_t clock, struct timespec *now) {
    static uint64_t readings;
    uint64_t microseconds = __atomic_add_fetch(&readings, 1, __ATOMIC_RELAXED);
    /* A timed wait for a date in the past would return at once, and its caller would spin. */
    time_t start = clock == CLOCK_REALTIME ? time(NULL) : 1000000;
    now->tv_sec = start + microseconds / 1000000;
    now->tv_nsec = microseconds % 1000000 * 1000;
    return 0;
}
