/* The library whose functions get hooked. */
#include <features.h>

int plain(int value) { return value + 1; }
int other(int value) { return value + 2; }
int variable = 3;

/* `twice` has two versions that differ; `same` has two that share their code. */
__attribute__((symver("twice@OLD"))) int twice_old(int value) { return value + 4; }
__attribute__((symver("twice@@NEW"))) int twice_new(int value) { return value + 5; }
__attribute__((symver("same@OLD"), symver("same@@NEW"))) int same_code(int value) {
    return value + 6;
}

void (*while_choosing)(void);
#ifdef __GLIBC__
static int chosen(int value) { return value + 7; }
static int (*choose(void))(int) {
    if (while_choosing)
        while_choosing();
    return chosen;
}
int indirect(int) __attribute__((ifunc("choose")));
#else
/* musl has no indirect functions. */
int indirect(int value) { return value + 7; }
#endif
