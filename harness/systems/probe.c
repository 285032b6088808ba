/* Says what system it runs on, without tapmalloc or any of its tests.
 *
 *   probe identity   glibc's version and the kernel's
 *   probe lacks      the features of harness/skips.txt that do not work here
 */
#include "../include/lacking.h"
#include <fcntl.h>
#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif
#include <grp.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/klog.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../include/can_step.h"

/* Newer than the oldest headers that we build with. */
enum { DONTNEED_LOCKED = 24, GUARD_INSTALL = 102, SET_MDWE = 65, WP_ASYNC = 1 << 15 };
enum { MIB = 1 << 20, NOBODY = 65534 };

static void *map(size_t size) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static bool opens_counter(unsigned type, unsigned config) {
    struct perf_event_attr counter = {
        .type = type, .size = sizeof counter, .config = config, .exclude_kernel = 1, .exclude_hv = 1};
    return syscall(SYS_perf_event_open, &counter, 0, -1, -1, 0) >= 0;
}

static bool opens_userfaultfd(unsigned features) {
    struct uffdio_api api = {.api = UFFD_API, .features = features};
    int descriptor = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    if (descriptor < 0)
        descriptor = syscall(SYS_userfaultfd, 0);
    return ioctl(descriptor, UFFDIO_API, &api) == 0;
}

static bool glibc(void) { return HAS_GLIBC(0); }

static bool x86_64(void) {
#ifdef __x86_64__
    return true;
#else
    return false;
#endif
}

static bool address_limit(void) {
    const struct rlimit none = {0, 0};
    return setrlimit(RLIMIT_AS, &none) == 0 && map(MIB) == MAP_FAILED;
}

/* An emulator may accept any advice. */
static bool advice(void) { return madvise(map(MIB), MIB, -1) != 0; }
static bool async_userfaultfd(void) { return opens_userfaultfd(WP_ASYNC); }
static bool dontneed_locked(void) { return madvise(map(MIB), MIB, DONTNEED_LOCKED) == 0; }
static bool fault_counter(void) { return opens_counter(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS); }
static bool five_gibibytes(void) { return map((size_t)5 << 30) != MAP_FAILED; }

static bool fixed_layout(void) { return personality(ADDR_NO_RANDOMIZE) != -1; }

static bool fixed_noreplace(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    return mmap(map(MIB), MIB, PROT_NONE, flags, -1, 0) == MAP_FAILED;
}

static bool guard_pages(void) { return madvise(map(MIB), MIB, GUARD_INSTALL) == 0; }

static bool huge_pages(void) {
    return access("/sys/kernel/mm/transparent_hugepage/enabled", F_OK) == 0 &&
           madvise(map(4 * MIB), 4 * MIB, MADV_HUGEPAGE) == 0;
}

static bool instruction_counter(void) {
    return opens_counter(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS);
}

static bool locked_memory(void) { return mlock2(map(64 * MIB), 64 * MIB, MLOCK_ONFAULT) == 0; }

/* A few more than the table has once it holds the recorder's, which is number 1000. */
static bool many_descriptors(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_max >= 1024 + 10;
}

static bool mdwe(void) { return prctl(SET_MDWE, 1, 0, 0, 0) == 0; }
static bool other_groups(void) { return setgroups(1, &(gid_t){NOBODY}) == 0; }
static bool other_users(void) { return setuid(NOBODY) == 0; }

static bool process_dontneed(void) {
    struct iovec range = {map(MIB), MIB};
    long self = syscall(SYS_pidfd_open, getpid(), 0);
    return syscall(SYS_process_madvise, self, &range, 1L, MADV_DONTNEED, 0) == MIB;
}

static bool process_read(void) {
    struct iovec range = {map(MIB), 1};
    return process_vm_readv(getpid(), &range, 1, &range, 1, 0) == 1;
}

static bool real_time(void) {
    return sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) == 0;
}

static bool remap_file(void) {
    enum { DONTUNMAP = 4 };
    void *page = mmap(NULL, MIB, PROT_READ, MAP_PRIVATE, open("/bin/sh", O_RDONLY), 0);
    return syscall(SYS_mremap, page, MIB, MIB, MREMAP_MAYMOVE | DONTUNMAP, 0) != -1;
}

static bool removal(void) {
    void *shared = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return madvise(shared, MIB, MADV_REMOVE) == 0;
}

static bool resident_count(void) { return access("/proc/self/smaps_rollup", R_OK) == 0; }

static bool seccomp(void) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0;
}

static bool set_group_id(void) {
    struct statvfs here;
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0 && statvfs(".", &here) == 0 &&
           !(here.f_flag & ST_NOSUID);
}

static bool shm_remap(void) {
    int segment = shmget(IPC_PRIVATE, MIB, 0600);
    void *place = map(MIB), *attached = shmat(segment, place, SHM_REMAP);
    shmctl(segment, IPC_RMID, NULL);
    return attached == place;
}

static bool user_mounts(void) {
    char map_line[32];
    int length = snprintf(map_line, sizeof map_line, "0 %u 1", geteuid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           write(open("/proc/self/uid_map", O_WRONLY), map_line, length) == length &&
           mount("none", "/tmp", "tmpfs", 0, "size=256k") == 0;
}

static bool userfaultfd(void) { return opens_userfaultfd(0); }

#define FEATURE(name) {#name, name}

static const struct {
    const char *name;
    bool (*works)(void);
} FEATURES[] = {
    FEATURE(address_limit),
    FEATURE(advice),
    FEATURE(async_userfaultfd),
    FEATURE(can_step),
    FEATURE(dontneed_locked),
    FEATURE(fault_counter),
    FEATURE(five_gibibytes),
    FEATURE(fixed_layout),
    FEATURE(fixed_noreplace),
    FEATURE(glibc),
    FEATURE(guard_pages),
    FEATURE(huge_pages),
    FEATURE(instruction_counter),
    FEATURE(locked_memory),
    FEATURE(many_descriptors),
    FEATURE(mdwe),
    FEATURE(other_groups),
    FEATURE(other_users),
    FEATURE(process_dontneed),
    FEATURE(process_read),
    FEATURE(real_time),
    FEATURE(remap_file),
    FEATURE(removal),
    FEATURE(resident_count),
    FEATURE(seccomp),
    FEATURE(set_group_id),
    FEATURE(shm_remap),
    FEATURE(user_mounts),
    FEATURE(userfaultfd),
    FEATURE(x86_64),
};

/* Each trial gets a process of its own, since most cannot be undone. */
static int print_lacks(void) {
    printf("LACKS");
    for (size_t i = 0; i < sizeof FEATURES / sizeof *FEATURES; i++) {
        int status;
        pid_t child = fork();
        if (child == 0)
            _exit(!FEATURES[i].works());
        if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status)) {
            fprintf(stderr, "probe: cannot tell whether %s works\n", FEATURES[i].name);
            return 1;
        }
        if (WEXITSTATUS(status) != 0)
            printf(" %s", FEATURES[i].name);
    }
    printf("\n");
    return 0;
}

/* gVisor's `uname` names a Linux that it is not. Its log tells the truth. */
static int print_identity(void) {
    enum { READ_ALL = 3 };
    static char log[4096];
    struct utsname system;
    if (uname(&system) != 0)
        return 1;
    bool is_gvisor = klogctl(READ_ALL, log, sizeof log - 1) > 0 && strstr(log, "Starting gVisor");
    const char *kernel = is_gvisor ? "gVisor" : system.release;
#ifdef __GLIBC__
    printf("glibc %s on %s\n", gnu_get_libc_version(), kernel);
#else
    /* musl does not tell a program its version. */
    printf("musl %s on %s\n", system.machine, kernel);
#endif
    return 0;
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "identity") == 0)
        return print_identity();
    if (argc == 2 && strcmp(argv[1], "lacks") == 0)
        return print_lacks();
    fprintf(stderr, "Usage: probe identity|lacks\n");
    return 2;
}
