/* The nine kinds of misuse, on blocks of the size given as the argument.
 *
 * Each case prints the addresses that a report may name, commits its fault, and then uses the heap
 * as a program would, since some faults can only show at a later call. */
#include <check.h>
#include <dlfcn.h>
#include <stdlib.h>

enum { NEIGHBOURS = 16 };
static size_t size;
static char *volatile blocks[NEIGHBOURS];

/* Returns a block with live neighbours on both sides. */
static char *prepare(void) {
    size = strtoul(case_arguments[0], NULL, 0);
    for (int i = 0; i < NEIGHBOURS; i++)
        blocks[i] = memset(malloc(size), 0, size);
    return blocks[8];
}

static char *announce(char *address) {
    char text[32];
    int length = snprintf(text, sizeof text, "%p\n", (void *)address);
    CHECK(write(STDOUT_FILENO, text, length) == length);
    return address;
}

/* Calls through these keep the compiler from seeing the fault. */
static void (*volatile release)(void *) = free;
static void *(*volatile resize)(void *, size_t) = realloc;

static void carry_on(void) {
    for (int i = 0; i < (size < 4096 ? 1000 : NEIGHBOURS); i++)
        blocks[i % NEIGHBOURS] = malloc(size);
    _exit(0);
}

static void double_free_at_once(void) {
    char *block = announce(prepare());
    release(block);
    release(block);
    carry_on();
}

static void double_free_with_frees_between(void) {
    char *block = announce(prepare());
    release(block);
    release(blocks[2]);
    release(blocks[12]);
    release(block);
    carry_on();
}

static void free_of_a_stack_address(void) {
    _Alignas(16) char local[128] = {0};
    prepare();
    release(announce(local + 64));
    carry_on();
}

static void free_of_a_global_address(void) {
    _Alignas(16) static char global[128];
    prepare();
    release(announce(global + 64));
    carry_on();
}

static void free_of_an_interior_pointer(void) {
    release(announce(prepare() + 16));
    carry_on();
}

static void realloc_of_a_freed_block(void) {
    char *block = announce(prepare());
    release(block);
    resize(block, 2 * size);
    carry_on();
}

static void junk_written_into_a_freed_block(void) {
    char *block = announce(prepare());
    release(blocks[2]);
    release(block);
    memset(block, 0x41, 16);
    carry_on();
}

static void pointer_written_into_a_freed_block(void) {
    char *block = announce(prepare());
    release(blocks[2]);
    release(block);
    *(char **)block = announce(blocks[12]);
    carry_on();
}

static void overflow_into_the_next_block(void) {
    char *block = prepare();
    for (int i = 0; i < NEIGHBOURS; i++)
        announce(blocks[i]);
    memset(block, 0x41, size + 32);
    for (int i = 0; i < NEIGHBOURS; i++)
        release(blocks[i]);
    carry_on();
}

static void wrong_size_to_free_sized(void) {
    void (*release_sized)(void *, size_t) = dlsym(RTLD_DEFAULT, "free_sized");
    char *block = announce(prepare());
    if (release_sized != NULL)
        release_sized(block, 4 * size);
    else
        release(block);
    carry_on();
}

/* The same steps without a fault: no allocator may stop this. */
static void no_misuse(void) {
    release(resize(prepare(), 2 * size));
    release(blocks[2]);
    carry_on();
}

MAIN(CASE(double_free_at_once), CASE(double_free_with_frees_between), CASE(free_of_a_stack_address),
     CASE(free_of_a_global_address), CASE(free_of_an_interior_pointer),
     CASE(realloc_of_a_freed_block), CASE(junk_written_into_a_freed_block),
     CASE(pointer_written_into_a_freed_block), CASE(overflow_into_the_next_block),
     CASE(wrong_size_to_free_sized), CASE(no_misuse))
