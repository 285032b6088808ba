/* Releases that pass no slot. The second argument says whether they are to be `seen`. */
#include "guest.h"

static void start(void) { listen_with(hear, TAPMALLOC_EVENT_VM_UNMAPPED); }

static void finish(void) {
    CHECK(watched);
    CHECK_THAT(heard, ==, EXPECTED("seen"));
    watched = NULL;
}

/* No table leads from libc's own function to a hook. */
static void pointer_copied_before_install(void) {
    int (*unmap)(void *, size_t) = in_libcs_file("munmap");
    start();
    char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    watch(memset(page, MARK, 1));
    CHECK(unmap(page, 1) == 0);
    finish();
}

static void *mark_deep_in_the_stack(void *unused) {
    char deep[MIB];
    watch(memset(deep, MARK, sizeof deep));
    return unused;
}

static void stack_emptied_at_thread_exit(void) {
    start();
    run_in_thread(mark_deep_in_the_stack, 4 * MIB);
    finish();
}

/* It lies at the top of the stack, which is not emptied. */
static _Thread_local char thread_variable = MARK;

static void *watch_thread_variable(void *unused) {
    watch(&thread_variable);
    return unused;
}

static void stack_too_large_to_keep(void) {
    start();
    run_in_thread(watch_thread_variable, 64 * MIB);
    /* An old libpthread may make the call through a slot of its own. */
    if (HAS_GLIBC(34) || !HAS_GLIBC(0) || EXPECTED("seen"))
        finish();
    watched = NULL;
}

static void file_mapped_by_stdio(void) {
    NEEDS_GLIBC("stream that maps its file");
    char path[64], text[2] = {MARK, MARK};
    int descriptor = memfd_create("marks", 0);
    CHECK(write(descriptor, text, sizeof text) == sizeof text);
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    FILE *file = fopen(path, "rm");
    CHECK(file && fgetc(file) == MARK);
    start();
#ifdef __GLIBC__
    watch(file->_IO_buf_base);
#endif
    fclose(file);
    finish();
}

static char *glibc_block(size_t size) {
    char *block = memset(GLIBC(malloc)(size), MARK, size);
    watch(block + size / 2);
    return block;
}

static void glibc_unmaps_a_block(void) {
    start();
    GLIBC(free)(glibc_block(MIB));
    finish();
}

static void glibc_remaps_a_block(void) {
    start();
    CHECK(GLIBC(realloc)(glibc_block(4 * MIB), MIB));
    finish();
}

static void *trim_own_arena(void *unused) {
    __typeof__(&free) glibc_free = GLIBC(free);
    CHECK(GLIBC(mallopt)(M_MMAP_MAX, 0));
    glibc_free(glibc_block(8 * MIB));
    return unused;
}

static void glibc_lowers_the_break(void) {
    NEEDS_GLIBC("malloc that lowers the break");
    start();
    trim_own_arena(NULL);
    finish();
}

static void glibc_shrinks_a_threads_arena(void) {
    NEEDS_GLIBC("arenas");
    start();
    run_in_thread(trim_own_arena, MIB);
    finish();
}

MAIN(CASE(pointer_copied_before_install), CASE(stack_emptied_at_thread_exit),
     CASE(stack_too_large_to_keep), CASE(file_mapped_by_stdio), CASE(glibc_unmaps_a_block),
     CASE(glibc_remaps_a_block), CASE(glibc_lowers_the_break), CASE(glibc_shrinks_a_threads_arena))
