/* UCX with its own hooks off hears of releases from tapmalloc, and its registration cache drops
 * what they touch.
 *
 *   cc ucx_client.c -I../include -ltapmalloc -lucs -lucm
 *   UCX_MEM_MMAP_HOOK_MODE=none UCX_MEM_MALLOC_HOOKS=no ./a.out
 *
 * With the argument `deaf` it passes nothing on, to show the stale hit that would follow. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <tapmalloc.h>
#include <ucm/api/ucm.h>
#include <ucs/memory/rcache.h>

#define SIZE ((size_t)64 << 20)

static void pass_on(tapmalloc_event *event, void *arg) {
    (void)arg;
    ucm_vm_munmap(event->address, event->size);
}

/* A transport would pin the pages here. */
static ucs_status_t count(void *registrations, ucs_rcache_t *cache, void *arg,
                          ucs_rcache_region_t *region, uint16_t flags) {
    (void)cache, (void)arg, (void)region, (void)flags;
    ++*(int *)registrations;
    return UCS_OK;
}

static void forget(void *context, ucs_rcache_t *cache, ucs_rcache_region_t *region) {
    (void)context, (void)cache, (void)region;
}

static void describe(void *context, ucs_rcache_t *cache, ucs_rcache_region_t *region, char *text,
                     size_t room) {
    (void)context, (void)cache, (void)region;
    snprintf(text, room, "counted");
}

static int registrations;

static void use(ucs_rcache_t *cache, void *buffer, const char *when) {
    int before = registrations;
    ucs_rcache_region_t *region;
    if (ucs_rcache_get(cache, buffer, SIZE, PROT_READ, NULL, &region) != UCS_OK)
        exit(1);
    ucs_rcache_region_put(cache, region);
    printf("%s: %s\n", when, registrations == before ? "hit" : "miss");
}

static void *map(void *address) {
    return mmap(address, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(int argc, char **argv) {
    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    int is_deaf = argc > 1 && strcmp(argv[1], "deaf") == 0;
    if (!is_deaf && tapmalloc_subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, pass_on, NULL) < 0)
        return 1;
    ucs_status_t verdict = ucm_test_external_events(UCM_EVENT_VM_UNMAPPED);
    printf("UCX's self-test: %s\n", verdict == UCS_OK ? "passed" : "failed");

    static const ucs_rcache_ops_t operations = {
        .mem_reg = count, .mem_dereg = forget, .dump_region = describe};
    ucs_rcache_params_t parameters = {
        .region_struct_size = sizeof(ucs_rcache_region_t),
        .alignment = 4096,
        .max_alignment = 4096,
        .ucm_events = UCM_EVENT_VM_UNMAPPED,
        .ops = &operations,
        .context = &registrations,
        .max_regions = -1,
        .max_size = -1,
        .max_unreleased = -1,
    };
    ucs_rcache_t *cache;
    if (ucs_rcache_create(&parameters, "example", NULL, &cache) != UCS_OK)
        return 1;

    void *buffer = map(NULL);
    use(cache, buffer, "first use");
    use(cache, buffer, "second use");
    munmap(buffer, SIZE);
    use(cache, map(buffer), "after munmap");

    buffer = malloc(SIZE);
    use(cache, buffer, "a new block");
    free(buffer);
    buffer = malloc(SIZE);
    use(cache, buffer, "after free");
    free(buffer);

    ucs_rcache_destroy(cache);
    return 0;
}
