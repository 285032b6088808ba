/* Preloaded under valgrind, which makes a program some fifty times slower and gives it no
 * vDSO. The allocators' timers would then fire far more often than in a real run, and each
 * reading of the clock would count as a system call. This clock stands still.
 * Valgrind redirects libc's functions themselves, however a caller found them. */
#include <sys/time.h>
#include <time.h>
#include <valgrind/valgrind.h>

#define REPLACING(function) I_REPLACE_SONAME_FNNAME_ZU(libcZdsoZa, function)

/* In 2100: a timed wait for a date in the past would return at once, and its caller spin. */
static const time_t SECONDS = 4102444800;

// cppcheck-suppress unknownMacro
int REPLACING(clock_gettime)(clockid_t clock, struct timespec *now) {
    (void)clock;
    *now = (struct timespec){SECONDS, 0};
    return 0;
}

int REPLACING(gettimeofday)(struct timeval *now, struct timezone *zone) {
    if (now)
        *now = (struct timeval){SECONDS, 0};
    if (zone)
        *zone = (struct timezone){0, 0};
    return 0;
}
