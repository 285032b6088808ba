/* Libraries that come and go. The argument of each case is the library's path. */
#include "support.h"

static void *load(int flags) {
    void *library = dlopen(case_arguments[0], flags);
    if (library == NULL)
        FAIL("%s", dlerror());
    return library;
}

static void *find(void *library, const char *name) {
    void *symbol = dlsym(library, name);
    if (symbol == NULL)
        FAIL("%s", dlerror());
    return symbol;
}

static void first_call_from_the_loader(void) {
    void *plugin = load(RTLD_LAZY);
    for (int i = 0; i < 20; i++)
        join(start(find(plugin, "plugin_use_thread_local"), NULL));
    void *(*constructor_block)(void) = find(plugin, "plugin_constructor_block");
    free(served(constructor_block()));
    CHECK(dlclose(plugin) == 0);
}

static void trade_blocks(void *plugin) {
    const char *ways[] = {"plugin_allocate", "plugin_allocate_zeroed", "plugin_allocate_aligned"};
    void *(*constructor_block)(void) = find(plugin, "plugin_constructor_block");
    void *(*resize)(void *, size_t) = find(plugin, "plugin_resize");
    size_t (*measure)(void *) = find(plugin, "plugin_measure");
    void (*release)(void *) = find(plugin, "plugin_release");
    free(constructor_block());
    FOR_EACH_SIZE(size) {
        for (size_t i = 0; i < COUNT(ways); i++) {
            void *(*allocate)(size_t) = find(plugin, ways[i]);
            free(served(allocate(size)));
        }
        char *block = resize(filled(size, 3), 2 * size);
        CHECK(holds(block, size, 3));
        CHECK_THAT(measure(block), ==, malloc_usable_size(block));
        release(block);
    }
}

static void deepbind_library_trades_blocks(void) { trade_blocks(load(RTLD_NOW | RTLD_DEEPBIND)); }

static void lazy_deepbind_library_trades_blocks(void) {
    trade_blocks(load(RTLD_LAZY | RTLD_DEEPBIND));
}

static void impossible_new_in_a_local_plugin(void) {
    void *plugin = load(RTLD_NOW | RTLD_LOCAL);
    ((void (*)(void))find(plugin, "impossible_new_throws"))();
    ((void (*)(void))find(plugin, "impossible_nothrow_new_is_null"))();
}

static pthread_barrier_t barrier;

static void *use_then_outlive(void *library) {
    void *(*allocate)(size_t) = find(library, case_arguments[1]);
    void (*release)(void *) = find(library, case_arguments[2]);
    FOR_EACH_SIZE(size) { release(memset(allocate(size), 1, size < MIB ? size : 1)); }
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return NULL;
}

/* Two more arguments name the library's functions that allocate and free. */
static void thread_exits_after_dlclose(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    /* More rounds than there are thread keys or room for initial-exec variables. */
    for (int round = 0; round < 1100; round++) {
        void *library = load(RTLD_NOW | RTLD_LOCAL);
        pthread_t thread = start(use_then_outlive, library);
        pthread_barrier_wait(&barrier);
        CHECK(dlclose(library) == 0);
        pthread_barrier_wait(&barrier);
        join(thread);
    }
    pthread_key_t key;
    CHECK(pthread_key_create(&key, NULL) == 0);
    CHECK_THAT(resident(), <, 16 * MIB);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    await_success(child);
}

static void *extensions[32];
static size_t extension_count;

static void *use_every_extension(void *wait) {
    if (wait != NULL)
        pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < extension_count; i++) {
        double (*add)(double, double) = find(extensions[i], "extension_add");
        void *(*allocate)(size_t) = find(extensions[i], "extension_allocate");
        void (*release)(void *) = find(extensions[i], "extension_release");
        CHECK(add(1.5, 2.25) == 3.75);
        FOR_EACH_SIZE(size) { release(memset(allocate(size), 1, size < MIB ? size : 1)); }
    }
    return NULL;
}

/* Each argument is an extension. They serve threads from before they were loaded, and from after. */
static void many_extensions_load(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t earlier = start(use_every_extension, &barrier);
    for (; case_arguments[0] != NULL && extension_count < COUNT(extensions); case_arguments++)
        extensions[extension_count++] = load(RTLD_NOW | RTLD_LOCAL);
    CHECK_THAT(extension_count, >, 6);
    pthread_barrier_wait(&barrier);
    join(start(use_every_extension, NULL));
    use_every_extension(NULL);
    join(earlier);
}

MAIN(CASE(first_call_from_the_loader), CASE(deepbind_library_trades_blocks),
     CASE(lazy_deepbind_library_trades_blocks), CASE(impossible_new_in_a_local_plugin),
     CASE(thread_exits_after_dlclose), CASE(many_extensions_load))
