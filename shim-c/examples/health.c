/* Asks which ways of releasing memory raise events in this process.
 *
 *   cc -Ishim-c/include shim-c/examples/health.c -Ltarget/release -ltapmalloc -o health
 *   LD_LIBRARY_PATH=target/release ./health
 */
#include <stdio.h>
#include <tapmalloc.h>

static void print_route(const char *route, const char *reason, void *arg) {
    (void)arg;
    printf("%-16s %s\n", route, reason ? reason : "seen");
}

int main(void) {
    const char *reason;
    if (tapmalloc_hook_install(&reason) < 0)
        printf("Only the heap will report: %s.\n", reason);
    return tapmalloc_health_check(print_route, NULL) == 0 ? 0 : 1;
}
