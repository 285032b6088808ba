/* Wraps functions of libc's, and allocates in each wrapper. -DWRAPPERS lists them, each as
 * `GUARDED(name)` or `PLAIN(name)`. A guarded wrapper does not allocate from within another. */
#include <dlfcn.h>
#include <stdlib.h>

typedef long any(long, ...);

static __thread __attribute__((tls_model("initial-exec"))) int depth;

static void allocate(void) {
    static void *kept;
    depth++;
    void *block = malloc(24);
    if (!block)
        __builtin_trap();
    free(__atomic_exchange_n(&kept, block, __ATOMIC_ACQ_REL));
    depth--;
}

/* `dlsym` is among the wrapped. */
static any *next(const char *name) {
    void *(*look_up)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    if (!look_up)
        look_up = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    any *volatile found = look_up(RTLD_NEXT, name);
    return found;
}

#define WRAP(name, may_allocate)                                                                   \
    long wrap_##name(long, long, long, long, long, long, long, long) __asm__(#name);               \
    long wrap_##name(long a, long b, long c, long d, long e, long f, long g, long h) {             \
        static any *_Atomic real;                                                                  \
        if (may_allocate)                                                                          \
            allocate();                                                                            \
        if (!real)                                                                                 \
            real = next(#name);                                                                    \
        return real(a, b, c, d, e, f, g, h);                                                       \
    }
#define GUARDED(name) WRAP(name, depth == 0)
#define PLAIN(name) WRAP(name, 1)

WRAPPERS
