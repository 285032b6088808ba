/* What the test programs use, and musl or a glibc before 2.36 lacks. See scripts/toolchain.
 *
 * tapmalloc's own functions are weak here, so a case that calls one runs only on tapmalloc. */
#ifndef TAPMALLOC_LACKING_H
#define TAPMALLOC_LACKING_H

#include <features.h>

#ifdef __GLIBC__
#define HAS_GLIBC(minor) (__GLIBC_MINOR__ >= (minor))
#else
#define HAS_GLIBC(minor) 0
#endif

/* Ends a case that is about something which musl lacks. */
#define NEEDS_GLIBC(what) (HAS_GLIBC(0) ? (void)0 : SKIP("this is not glibc, and has no " what))

#if !HAS_GLIBC(36)
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MALLINFO_FIELDS                                                                            \
    arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost

#ifndef __GLIBC__
enum { M_TRIM_THRESHOLD = -1, M_TOP_PAD = -2, M_MMAP_THRESHOLD = -3, M_MMAP_MAX = -4 };
enum { M_PERTURB = -6, M_ARENA_MAX = -8 };
struct mallinfo {
    int MALLINFO_FIELDS;
};
__attribute__((weak)) struct mallinfo mallinfo(void);
__attribute__((weak)) int malloc_info(int, FILE *);
__attribute__((weak)) void malloc_stats(void);
__attribute__((weak)) void *pvalloc(size_t);
__attribute__((weak)) int malloc_trim(size_t);
__attribute__((weak)) int mallopt(int, int);
#define malloc_trim(pad) (malloc_trim ? malloc_trim(pad) : 0)
#define mallopt(parameter, value) (mallopt ? mallopt(parameter, value) : 0)
#define RTLD_DEEPBIND 0
#define dladdr1(address, info, extra, flags) (*(extra) = (info), 0)
#define dlmopen(namespace, path, flags) dlopen(path, flags)
#ifndef mmap64
#define mmap64 mmap
#endif
#endif

#if !HAS_GLIBC(33)
struct mallinfo2 {
    size_t MALLINFO_FIELDS;
};
__attribute__((weak)) struct mallinfo2 mallinfo2(void);
#endif

#if !HAS_GLIBC(34)
static inline void closefrom(int first) { syscall(436, first, ~0U, 0); }
#endif

#if defined(__GLIBC__) && !HAS_GLIBC(34)
#define _Fork() ((pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0))
#define gettid() ((pid_t)syscall(SYS_gettid))
#endif

#if defined(__GLIBC__) && !HAS_GLIBC(27)
#define memfd_create(name, flags) ((int)syscall(319, name, flags))
#define mlock2(start, length, flags) ((int)syscall(325, start, length, flags))
enum { MLOCK_ONFAULT = 1, MFD_HUGETLB = 4, MADV_FREE = 8 };
static inline void *reallocarray(void *block, size_t count, size_t size) {
    return realloc(block, __builtin_mul_overflow(count, size, &size) ? ~(size_t)0 >> 1 : size);
}
#endif

#define process_madvise(...) syscall(SYS_process_madvise, __VA_ARGS__)

#ifndef MAP_FIXED_NOREPLACE
#define MAP_FIXED_NOREPLACE 0x100000
#endif
#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif
#ifndef SYS_rseq
#define SYS_rseq 334
#endif
#ifndef SYS_clone3
#define SYS_pidfd_open 434
#define SYS_clone3 435
#endif
#ifndef SYS_process_madvise
#define SYS_close_range 436
#define SYS_process_madvise 440
#endif

#ifdef __cplusplus
}
#endif
#endif
#endif
