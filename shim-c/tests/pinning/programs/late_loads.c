/* A program that subscribes before any vendor's library is loaded. Its runtime is a static one. */
#include "heard.h"
#include "vendors.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define CUDA TAPMALLOC_MEMORY_CUDA

static void *p;

static void *open_library(const char *name) {
    void *library = dlopen(name, RTLD_LAZY);
    if (!library)
        FAIL("%s", dlerror());
    return library;
}

static void subscribing_loads_nothing(void) {
    listen();
    CHECK(!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD));
}

static void the_runtime_opens_the_driver(void) {
    listen();
    CHECK(cudaMalloc(&p, 100) == 0 && cudaDeviceReset() == 0);
    EXPECT(ALLOC, CUDA, DEVICE, p, 100);
    EXPECT_TENTATIVE(p, 100);
    EXPECT(FREE, CUDA, DEVICE, p, 100);
}

static void the_runtime_gives_a_function_of_the_driver(void) {
    listen();
    __typeof__(cuMemUnmap) *unmap;
    CHECK(cudaGetDriverEntryPointByVersion("cuMemUnmap", (void **)&unmap, 12000, 0, NULL) == 0);
    CHECK(unmap(1 << 20, 4096) == 0);
    EXPECT_TENTATIVE(1 << 20, 4096);
}

static void a_function_is_found_by_its_name_alone(void) {
    listen();
    CHECK(dlopen("libamdhip64.so", RTLD_LAZY | RTLD_GLOBAL));
    __typeof__(hipMalloc) *allocate = dlsym(RTLD_DEFAULT, "hipMalloc");
    CHECK(allocate(&p, 100) == 0);
    EXPECT(ALLOC, TAPMALLOC_MEMORY_ROCM, DEVICE, p, 100);
}

/* Each plugin takes the place of one that needs no vendor's library. */
static void use_plugin(const char *name, int type) {
    void *plain = open_library("libplain_plugin.so");
    CHECK(dlsym(plain, "plugin_allocates") && dlclose(plain) == 0);
    void *(*allocate)(size_t) = dlsym(open_library(name), "plugin_allocates");
    p = allocate(100);
    EXPECT(ALLOC, type, DEVICE, p, 100);
}

static void plugins_are_linked_with_the_libraries(void) {
    listen();
    use_plugin("libcuda_plugin.so", CUDA);
    use_plugin("libhip_plugin.so", TAPMALLOC_MEMORY_ROCM);
}

static void dlsym_is_as_it_was(void) {
    listen();
    void *plugin = open_library("libplain_plugin.so");
    errno = EDOM;
    void *(*next)(const char *) = dlsym(plugin, "plugin_finds_next");
    CHECK(next && errno == EDOM && !dlerror());
    CHECK(!dlsym(open_library("libc.so.6"), "absent") && strstr(dlerror(), "absent"));
    if (case_arguments[0])
        return; /* A wrapper of dlsym is itself the caller. */
    /* Both depend on who calls: the program comes before the library, and the plugin after. */
    CHECK(dlsym(RTLD_NEXT, "tapmalloc_subscribe") && !next("tapmalloc_subscribe"));
    CHECK(next("getpid") && !dlsym(RTLD_DEFAULT, "plugin_allocates"));
}

static sem_t holding;

static int hold_the_list(struct dl_phdr_info *info, size_t size, void *arg) {
    (void)info, (void)size, (void)arg;
    for (sem_post(&holding);;)
        pause();
    return 0;
}

static void *iterate(void *arg) { return dl_iterate_phdr(hold_the_list, arg) ? arg : NULL; }

static void lock_the_list_for_good(void) {
    pthread_t thread;
    CHECK(!sem_init(&holding, 0, 0) && !pthread_create(&thread, NULL, iterate, NULL));
    CHECK(!sem_wait(&holding));
}

/* Returns only in the child. The parent ends with it, and runs no destructor. */
static void go_on_in_a_child(void) {
    int status;
    pid_t child = fork();
    if (child == 0)
        return;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    _exit(0);
}

static void a_child_calls_dlsym_while_the_list_of_objects_is_locked(void) {
    listen();
    void *plugin = open_library("libplain_plugin.so");
    lock_the_list_for_good();
    go_on_in_a_child();
    _exit(!dlsym(plugin, "plugin_allocates"));
}

static void a_child_subscribes_while_the_list_of_objects_is_locked(void) {
    if (syscall(SYS_process_vm_readv, getpid(), NULL, 0, NULL, 0, 0) != 0)
        SKIP("this system has no process_vm_readv");
    listen();
    CHECK(dlsym(open_library("libcuda_plugin.so"), "plugin_allocates"));
    open_library("libplain_plugin.so");
    lock_the_list_for_good();
    go_on_in_a_child();
    listen();
    _exit(0);
}

static void a_childs_subscription_hooks_a_new_library(void) {
    __typeof__(dlsym) *volatile unhooked_dlsym = dlsym;
    listen();
    void *plugin = open_library("libhip_plugin.so");
    go_on_in_a_child();
    listen();
    void *(*allocate)(size_t) = unhooked_dlsym(plugin, "plugin_allocates");
    p = allocate(100);
    EXPECT(ALLOC, TAPMALLOC_MEMORY_ROCM, DEVICE, p, 100);
}

MAIN(CASE(subscribing_loads_nothing), CASE(the_runtime_opens_the_driver),
     CASE(the_runtime_gives_a_function_of_the_driver), CASE(a_function_is_found_by_its_name_alone),
     CASE(plugins_are_linked_with_the_libraries), CASE(dlsym_is_as_it_was),
     CASE(a_child_calls_dlsym_while_the_list_of_objects_is_locked),
     CASE(a_child_subscribes_while_the_list_of_objects_is_locked),
     CASE(a_childs_subscription_hooks_a_new_library))
