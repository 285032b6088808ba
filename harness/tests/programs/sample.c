/* One case for each way in which a child can end. */
#include <check.h>
#include <stdlib.h>

static void prints(void) { printf("%d %s\n", NUMBER, case_arguments[0]); }

static void fails(void) { CHECK_THAT(NUMBER, <, 0); }

static void aborts(void) { abort(); }

static void hangs(void) { pause(); }

static void skips(void) {
    dprintf(STDERR_FILENO, "before\n");
    SKIP("it is an example");
    FAIL("went on");
}

MAIN(CASE(skips), CASE(prints), CASE(fails), CASE(aborts), CASE(hangs))
