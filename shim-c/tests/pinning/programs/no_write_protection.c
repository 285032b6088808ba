/* Stands in for a kernel whose userfaultfd has no write protection, as on aarch64 before 6.10. */
#include <check.h>
#include <errno.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <tapmalloc.h>

#include "raw.h"

static int handshakes;

long syscall(long number, ...) {
    long a[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(arguments, long);
    va_end(arguments);
    long result = raw(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (number == SYS_ioctl && a[1] == (long)UFFDIO_API && result == 0) {
        ((struct uffdio_api *)a[2])->features &= ~UFFD_FEATURE_PAGEFAULT_FLAG_WP;
        handshakes++;
    }
    return (unsigned long)result > -4096UL ? (errno = -result, -1) : result;
}

static void it_is_refused(void) {
    CHECK_THAT(tapmalloc_backstop_watch(&handshakes, 1), ==, -ENOTSUP);
    CHECK(handshakes > 0);
}

MAIN(CASE(it_is_refused))
