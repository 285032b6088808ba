/* A short life with threads, a subscriber and a child. With -DEARLY it begins in .preinit_array. */
#include <check.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tapmalloc.h>

static unsigned char *first_block;

#ifdef EARLY
static void allocate_early(void) { first_block = malloc(100); }
__attribute__((section(".preinit_array"), used)) static void (*early)(void) = allocate_early;
#endif

static atomic_int events;

static void count(tapmalloc_event *event, void *unused) {
    (void)event, (void)unused;
    events++;
}

static void *allocate_each_size(void *unused) {
    for (size_t size = 1; size <= (size_t)1 << 26; size *= 4) {
        char *block = calloc(size, 1);
        CHECK(block && block[size - 1] == 0 && tapmalloc_owns(block));
        free(block);
    }
    return unused;
}

static void lives(void) {
    CHECK_THAT(tapmalloc_subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, count, NULL), >, 0);
    allocate_each_size(NULL);
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, allocate_each_size, NULL) && !pthread_join(thread, NULL));
    int status;
    if (fork() == 0)
        exit(allocate_each_size(NULL) != NULL);
    CHECK(wait(&status) > 0 && status == 0 && events > 0 && tapmalloc_check() == 0);
}

static void print_settings(void) {
    printf("filled with %d, mode %d\n", first_block[50], tapmalloc_hook_mode());
}

static void overflow(void) {
    unsigned char *volatile block = first_block ? first_block : malloc(100);
    block[100] = 0;
    free(block);
}

MAIN(CASE(lives), CASE(print_settings), CASE(overflow))
