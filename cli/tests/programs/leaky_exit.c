/* Loses 100 bytes just before it ends as its argument says, while its own frames hold other blocks. */
#include <stdlib.h>
#include <unistd.h>

#if defined __x86_64__
#define KEPT_BY_CALLS "r13"
#else
#define KEPT_BY_CALLS "x23"
#endif

/* The address stays in a scratch register, and in the dead frame. */
__attribute__((noinline)) static void lose(void) {
    char *volatile copies[32];
    char *block = malloc(100);
    for (int index = 0; index < 32; index++) copies[index] = block;
    // cppcheck-suppress memleak
    (void)copies[0];
}

static void end_in_handler(void) {
    void *volatile held = malloc(3000);
    if (held) _exit(0);
}

int main(int count, char **arguments) {
    char way = arguments[count - 1][0];
    if (way == 'h') atexit(end_in_handler);
    void *volatile local = malloc(1000);
    // cppcheck-suppress leakReturnValNotUsed
    register void *in_register __asm__(KEPT_BY_CALLS) = malloc(2000);
    __asm__ volatile("" : "+r"(in_register));
    lose();
    __asm__ volatile("" : "+r"(in_register) : "m"(local));
    if (way == 'q') quick_exit(0);
    if (way == '_') _exit(0);
    exit(0);
}
