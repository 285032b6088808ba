/* Another hooker: a preloaded library that counts calls and passes them on by RTLD_NEXT. */
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The calls that had this address. */
void *volatile wrapper_address;
volatile int wrapper_calls;

int munmap(void *address, size_t size) {
    int (*next)(void *, size_t) = dlsym(RTLD_NEXT, "munmap");
    wrapper_calls += address == wrapper_address;
    return next(address, size);
}

/* This one finishes with `syscall`, as UCX's hooks do. */
int madvise(void *address, size_t size, int advice) {
    wrapper_calls += address == wrapper_address;
    return syscall(SYS_madvise, address, size, advice);
}

long syscall(long number, ...) {
    long (*next)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    wrapper_calls += number == SYS_getppid;
    return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
