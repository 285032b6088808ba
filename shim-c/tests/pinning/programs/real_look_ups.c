/* Every way to a function of NVIDIA's real libraries, which load and answer look-ups without a GPU.
 *
 * A child without hooks first notes what the driver answers. The program is linked with the runtime,
 * which is a shared library if SHARED is defined. */
#include "heard.h"
#include "vendors.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { NOT_INITIALIZED = 3, NO_DEVICE = 100, VERSIONS = 2000, FLAGS = 3 };
enum effect { OTHER, FREES, NOT_HOOKED };

static const struct {
    const char *name;
    enum effect effect;
} functions[] = {
    {"cuMemAlloc", NOT_HOOKED},
    {"cuMemAlloc_v2", OTHER},
    {"cuMemAllocManaged", OTHER},
    {"cuMemAllocPitch", NOT_HOOKED},
    {"cuMemAllocPitch_v2", OTHER},
    {"cuMemAllocAsync", OTHER},
    {"cuMemAllocAsync_ptsz", OTHER},
    {"cuMemAllocFromPoolAsync", OTHER},
    {"cuMemAllocFromPoolAsync_ptsz", OTHER},
    {"cuMemMap", OTHER},
    {"cuMemFree", NOT_HOOKED},
    {"cuMemFree_v2", FREES},
    {"cuMemFreeAsync", FREES},
    {"cuMemFreeAsync_ptsz", FREES},
    {"cuMemUnmap", FREES},
    {"cuIpcCloseMemHandle", FREES},
    {"cuCtxDetach", FREES},
    {"cuCtxDestroy", FREES},
    {"cuCtxDestroy_v2", FREES},
    {"cuDevicePrimaryCtxRelease", FREES},
    {"cuDevicePrimaryCtxRelease_v2", FREES},
    {"cuDevicePrimaryCtxReset", FREES},
    {"cuDevicePrimaryCtxReset_v2", FREES},
    {"cuGetProcAddress", OTHER},
    {"cuGetProcAddress_v2", OTHER},
};

/* Places are offsets from cuInit, and 0 is no function. */
static struct {
    ptrdiff_t exported[COUNT(functions)], answers[COUNT(functions)][VERSIONS][FLAGS];
} *plain;

static void *driver;

static void open_driver(void) {
    if (!(driver = dlopen("libcuda.so.1", RTLD_NOW)))
        FAIL("%s", dlerror());
}

static char *anchor(void) { return dlsym(driver, "cuInit"); }

static int is_ours(void *function) {
    Dl_info info;
    return dladdr(function, &info) && strstr(info.dli_fname, "libtapmalloc");
}

/* What both forms of cuGetProcAddress give for the function's name without its suffix. */
static char *look_up(size_t function, int version, int flags) {
    static __typeof__(cuGetProcAddress) *first;
    static __typeof__(cuGetProcAddress_v2) *second;
    if (!first)
        first = dlsym(driver, "cuGetProcAddress"), second = dlsym(driver, "cuGetProcAddress_v2");
    char name[64] = "";
    memcpy(name, functions[function].name, strcspn(functions[function].name, "_"));
    void *by_first = NULL, *by_second = NULL;
    first(name, &by_first, version, flags);
    second(name, &by_second, version, flags, NULL);
    CHECK(by_first == by_second);
    return by_second;
}

#define EACH_LOOK_UP                                                                               \
    for (size_t f = 0; f < COUNT(functions); f++)                                                  \
        for (int v = 0; v < VERSIONS; v++)                                                         \
            for (int flags = 0; flags < FLAGS; flags++)

static void note_plain_answers(void) {
    plain = mmap(NULL, sizeof *plain, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status;
    pid_t child = fork();
    if (child == 0) {
        open_driver();
        char *start = anchor();
        for (size_t f = 0; f < COUNT(functions); f++) {
            char *function = dlsym(driver, functions[f].name);
            CHECK(function && !is_ours(function));
            plain->exported[f] = function - start;
        }
        EACH_LOOK_UP {
            char *found = look_up(f, 10 * v, flags);
            plain->answers[f][v][flags] = found ? found - start : 0;
        }
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void check_the_driver(void) {
    void *exported[COUNT(functions)];
    int reached[COUNT(functions)] = {0};
    for (size_t f = 0; f < COUNT(functions); f++) {
        exported[f] = dlsym(driver, functions[f].name);
        if (is_ours(exported[f]) == (functions[f].effect == NOT_HOOKED))
            FAIL("dlsym gives the wrong %s", functions[f].name);
    }
    EACH_LOOK_UP {
        size_t form = 0;
        ptrdiff_t answer = plain->answers[f][v][flags];
        while (form < COUNT(functions) && plain->exported[form] != answer)
            form++;
        if (answer && form == COUNT(functions))
            FAIL("%s has a new form at version %d", functions[f].name, 10 * v);
        if (look_up(f, 10 * v, flags) != (answer ? exported[form] : NULL))
            FAIL("%s is wrong at version %d with flags %d", functions[f].name, 10 * v, flags);
        if (answer)
            reached[form] = 1;
    }
    /* A free is announced before the driver refuses it. */
    for (size_t f = 0; f < COUNT(functions); f++) {
        CHECK(reached[f]);
        if (functions[f].effect == FREES) {
            int (*release)(address_t, size_t) = exported[f];
            if (strstr(functions[f].name, "Ctx"))
                CHECK(release(0, 0) != 0);
            else
                CHECK_THAT(release(1 << 20, 4096), ==, NOT_INITIALIZED);
            EXPECT_TENTATIVE(1 << 20, 1);
            EXPECT_NO_MORE();
        }
    }
}

static void subscribed_before_the_load(void) {
    note_plain_answers(), listen(), open_driver(), check_the_driver();
}

static void subscribed_after_the_load(void) {
    note_plain_answers(), open_driver(), listen(), check_the_driver();
}

static void hooked_by_request(void) {
    note_plain_answers();
    CHECK(tapmalloc_device_hook(TAPMALLOC_VENDOR_CUDA) == 0);
    listen(), open_driver(), check_the_driver();
}

static void only_frees(tapmalloc_event *event, void *arg) {
    if (event->kind == FREE)
        write_down(event, arg);
}

/* As a registration cache does, which brings in the hooks on libc too. */
static void subscribed_to_releases(void) {
    note_plain_answers();
    CHECK(tapmalloc_subscribe(FREE | TAPMALLOC_EVENT_VM_UNMAPPED, 0, only_frees, NULL) > 0);
    open_driver(), check_the_driver();
}

struct search {
    void *word;
    int count;
};

static int count_in_runtime(struct dl_phdr_info *object, size_t size, void *arg) {
    struct search *search = arg;
    (void)size;
    if (*object->dlpi_name && !strstr(object->dlpi_name, "libcudart"))
        return 0;
    for (const ElfW(Phdr) *it = object->dlpi_phdr; it < object->dlpi_phdr + object->dlpi_phnum; it++) {
        void **words = (void **)((object->dlpi_addr + it->p_vaddr + 7) & -8);
        for (size_t i = 0; it->p_type == PT_LOAD && it->p_flags & PF_W && i < it->p_memsz / 8; i++)
            search->count += words[i] == search->word;
    }
    return 0;
}

/* How often the runtime's static data points to `function`. */
static int kept_by_runtime(void *function) {
    struct search search = {function, 0};
    dl_iterate_phdr(count_in_runtime, &search);
    return search.count;
}

/* Without a GPU the runtime fills its table of the driver's functions, and then refuses each call.
 * What it would call, and what cudaGetDriverEntryPoint would ask, is read from that table. */
static void the_runtime_keeps_hooked_functions(void) {
    void *found;
    note_plain_answers(), listen();
    CHECK(!dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD));
    CHECK_THAT(cudaGetDriverEntryPointByVersion("cuMemUnmap", &found, 12000, 0, NULL), ==, NO_DEVICE);
    open_driver();
    for (size_t f = 0; f < COUNT(functions); f++)
        if (functions[f].effect != NOT_HOOKED && kept_by_runtime(anchor() + plain->exported[f]))
            FAIL("the runtime keeps the driver's own %s", functions[f].name);
    const char *used[] = {"cuMemAlloc_v2", "cuMemFree_v2", "cuMemFreeAsync_ptsz",
                          "cuDevicePrimaryCtxReset", "cuDevicePrimaryCtxRelease",
                          "cuGetProcAddress_v2"};
    for (size_t i = 0; i < COUNT(used); i++)
        if (!is_ours(found = dlsym(driver, used[i])) || !kept_by_runtime(found))
            FAIL("the runtime does not keep our %s", used[i]);
}

#ifdef SHARED
static void the_runtime_is_hooked(void) {
    listen();
    const char *names[] = {"cudaMalloc", "cudaMallocManaged", "cudaMallocPitch", "cudaMallocAsync",
                           "cudaMallocAsync_ptsz", "cudaMallocFromPoolAsync",
                           "cudaMallocFromPoolAsync_ptsz", "cudaFreeAsync", "cudaFreeAsync_ptsz",
                           "cudaIpcCloseMemHandle", "cudaGetDriverEntryPoint",
                           "cudaGetDriverEntryPoint_ptsz", "cudaGetDriverEntryPointByVersion",
                           "cudaGetDriverEntryPointByVersion_ptsz"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (!is_ours(dlsym(RTLD_DEFAULT, names[i])))
            FAIL("%s is not hooked", names[i]);
    /* CUDA 13 has dropped it. */
    void *thread_exit = dlsym(RTLD_DEFAULT, "cudaThreadExit");
    CHECK(!thread_exit || is_ours(thread_exit));
    CHECK(cudaFree((void *)(1 << 20)) == NO_DEVICE && cudaDeviceReset() == NO_DEVICE);
    EXPECT_TENTATIVE(1 << 20, 1);
    EXPECT_TENTATIVE(1, 1 << 20);
    EXPECT_NO_MORE();
}
#define SHARED_CASES CASE(the_runtime_is_hooked),
#else
#define SHARED_CASES
#endif

MAIN(SHARED_CASES CASE(subscribed_before_the_load), CASE(subscribed_after_the_load),
     CASE(hooked_by_request), CASE(subscribed_to_releases),
     CASE(the_runtime_keeps_hooked_functions))
