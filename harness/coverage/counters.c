/* Keeps a binary's coverage counters in a file that all of its processes map.
 *
 * So nothing is lost to _exit, exec, abort or a kill, and a fork counts nothing twice. LLVM's own
 * continuous mode does the same, but it calls malloc and reads the environment, and the library
 * under test is the malloc and starts before there is an environment. */
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef PROFILE
#define PROFILE "default.profraw"
#endif

#pragma GCC visibility push(hidden)
/* Defining this keeps LLVM's runtime from starting. */
int __llvm_profile_runtime;
/* Instrumented code adds this to the address of each counter. */
intptr_t __llvm_profile_counter_bias;
uint64_t *__llvm_profile_begin_counters(void), *__llvm_profile_end_counters(void);
uint64_t __llvm_profile_get_size_for_buffer(void);
int __llvm_profile_write_buffer(char *buffer);
#pragma GCC visibility pop

/* Tests replace mmap and its kin, so this goes round them. */
static char *map(size_t size, long file) {
    return (char *)syscall(SYS_mmap, 0L, size, (long)(PROT_READ | PROT_WRITE), (long)MAP_SHARED,
                           file, 0L);
}

/* Writes a profile, and finds the counters in it with no knowledge of the format. */
static uint64_t find_counters(char *profile, size_t size, uint64_t *first) {
    const uint64_t marker = 0x7265746e756f6321, count = *first;
    *first = marker;
    __llvm_profile_write_buffer(profile);
    *first = count;
    char *found = memmem(profile, size, &marker, sizeof marker);
    return found - profile;
}

__attribute__((constructor(101))) static void move_counters(void) {
    uint64_t *own = __llvm_profile_begin_counters();
    size_t count = __llvm_profile_end_counters() - own, size = __llvm_profile_get_size_for_buffer();
    int file = count == 0 ? -1 : open(PROFILE, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0)
        return;
    flock(file, LOCK_EX);
    /* The counters' offset is kept as the number of zeros at the end, which LLVM skips. */
    size_t length = lseek(file, 0, SEEK_END);
    char *profile = length > 0 || ftruncate(file, size) == 0 ? map(size, file) : MAP_FAILED;
    if (profile != MAP_FAILED) {
        size_t offset = length > 0 ? length - size : find_counters(profile, size, own);
        uint64_t *shared = (uint64_t *)(profile + offset);
        if (length == 0 && ftruncate(file, size + offset) == 0)
            memset(shared, 0, count * sizeof *shared);
        /* What ran before this constructor. */
        for (size_t i = 0; i < count; i++)
            if (own[i] != 0)
                __atomic_fetch_add(&shared[i], own[i], __ATOMIC_RELAXED);
        __llvm_profile_counter_bias = (intptr_t)shared - (intptr_t)own;
    }
    /* The mapping would hold the lock past the close. */
    flock(file, LOCK_UN);
    close(file);
}
