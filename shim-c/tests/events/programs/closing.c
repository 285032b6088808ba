/* The `dlclose` hook reads the loader's list without its lock, and never announces too little. */
#include "common.h"

#include <dlfcn.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static __thread volatile uintptr_t watched;
static __thread volatile int heard, heard_of_the_program;

static void hear(tapmalloc_event *event, void *arg) {
    (void)arg;
    if (watched && covers(event, watched, 1)) {
        CHECK(tapmalloc_release_in_flight((void *)watched, 1));
        heard++;
    }
    heard_of_the_program |= covers(event, (uintptr_t)hear, 1);
}

static void close_and_hear(void *library) {
    struct link_map *map;
    CHECK(library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0);
    heard = 0;
    watched = (uintptr_t)map->l_ld;
    CHECK(dlclose(library) == 0 && heard > 0);
    watched = 0;
}

static void only_libraries_are_announced(void) {
    subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, hear);
    void *library = dlopen("libutil.so.1", RTLD_NOW);
    if (syscall(SYS_process_vm_readv, getpid(), NULL, 0, NULL, 0, 0) != 0)
        SKIP("this system has no process_vm_readv");
    close_and_hear(library);
    CHECK(heard == 1 && !heard_of_the_program);
}

static void a_library_in_another_namespace(void) {
    subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, hear);
    close_and_hear(dlmopen(LM_ID_NEWLM, "libutil.so.1", RTLD_NOW));
}

static void *open_and_close(void *name) {
    for (int round = 0; round < 300; round++)
        close_and_hear(dlopen(name, RTLD_NOW));
    return NULL;
}

static void other_threads_change_the_list_meanwhile(void) {
    char *names[] = {"libutil.so.1", "libanl.so.1", "libBrokenLocale.so.1"};
    pthread_t threads[3];
    subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, hear);
    for (int i = 0; i < 3; i++)
        CHECK(pthread_create(&threads[i], NULL, open_and_close, names[i]) == 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static const char *const MOVERS[] = {"libanl.so.1", "libBrokenLocale.so.1"};
static void *volatile movers[2];
static volatile uintptr_t move_at;

/* Does what another thread might: each library goes to the end of the list, in its old link. */
static void load_again(tapmalloc_event *event, void *arg) {
    (void)arg;
    if (!move_at || !covers(event, move_at, 1))
        return;
    uintptr_t own = watched;
    move_at = watched = 0;
    for (int i = 0; i < 2; i++)
        CHECK(dlclose(movers[i]) == 0 && (movers[i] = dlopen(MOVERS[i], RTLD_NOW)));
    watched = own;
}

static void libraries_move_to_the_end_of_the_list_meanwhile(void) {
    subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, hear);
    subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, load_again);
    for (int i = 0; i < 2; i++)
        CHECK((movers[i] = dlopen(MOVERS[i], RTLD_NOW)));
    /* The links come back only once the heap has settled. */
    for (int round = 0; round < 40; round++) {
        struct link_map *map;
        CHECK(dlinfo(movers[round % 2], RTLD_DI_LINKMAP, &map) == 0);
        move_at = (uintptr_t)map->l_ld;
        close_and_hear(dlopen("libutil.so.1", RTLD_NOW));
        CHECK(move_at == 0);
    }
}

static void where_the_list_cannot_be_read_everything_is_announced(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {.len = sizeof rules / sizeof *rules, .filter = rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        SKIP("this system has no seccomp filters");
    subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, hear);
    close_and_hear(dlopen("libutil.so.1", RTLD_NOW));
    CHECK(heard_of_the_program);
}

MAIN(CASE(only_libraries_are_announced), CASE(a_library_in_another_namespace),
     CASE(other_threads_change_the_list_meanwhile),
     CASE(libraries_move_to_the_end_of_the_list_meanwhile),
     CASE(where_the_list_cannot_be_read_everything_is_announced))
