/* Providers of one's own, the table of allocations, and the software device. */
#include "heard.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#define HOST TAPMALLOC_MEMORY_HOST
#define SOFTWARE TAPMALLOC_MEMORY_SOFTWARE
#define AT(offset) ((char *)0x200000000000 + (offset))

static void types_are_registered(void) {
    int type = tapmalloc_memory_type_register("fpga");
    CHECK(type > SOFTWARE && tapmalloc_memory_type_register("fpga") == type);
    CHECK(strcmp(tapmalloc_memory_type_name(type), "fpga") == 0);
    CHECK(tapmalloc_memory_type_register("cuda") == TAPMALLOC_MEMORY_CUDA);
    CHECK(!tapmalloc_memory_type_name(type + 1) && !tapmalloc_memory_type_name(-1));
    CHECK(tapmalloc_memory_type_register("") == -EINVAL);
    CHECK(tapmalloc_memory_type_register(NULL) == -EINVAL);
    CHECK(tapmalloc_memory_type_register("a name of thirty-two characters.") == -EINVAL);
    for (char name[] = "A"; name[0] < 'A' + 31; name[0]++)
        CHECK(tapmalloc_memory_type_register(name) > type);
    CHECK(tapmalloc_memory_type_register("one more") == -ENOSPC);
}

static int release(void *address, void *result) {
    CHECK(taken < written && tapmalloc_release_in_flight(address, 1));
    return result != NULL;
}

static void a_provider_tells(void) {
    int type = tapmalloc_memory_type_register("fpga"), device;
    listen();
    CHECK(tapmalloc_device_allocated(HOST, 0, AT(0), 1) == -EINVAL);
    CHECK(tapmalloc_device_allocated(type + 1, 0, AT(0), 1) == -EINVAL);
    CHECK(tapmalloc_device_allocated(type, 0, AT(0), 0) == -EINVAL);
    CHECK(tapmalloc_device_allocated(type, 0, AT(0), SIZE_MAX) == -EINVAL);
    CHECK(tapmalloc_device_allocated(type, 2, AT(10), 20) == 0);
    EXPECT(ALLOC, type, 2, AT(10), 20);
    CHECK(tapmalloc_memory_type(AT(9)) == HOST && tapmalloc_memory_type(AT(30)) == HOST);
    CHECK(tapmalloc_memory_type(NULL) == HOST && tapmalloc_memory_type((void *)-1) == HOST);
    void *start;
    size_t size;
    CHECK(tapmalloc_memory_find(AT(29), &start, &size, &device) == type);
    CHECK(start == AT(10) && size == 20 && device == 2);
    CHECK(tapmalloc_device_free(AT(11), release, NULL) == -ENOENT);
    CHECK(tapmalloc_device_free(AT(10), release, "fails") == -ECANCELED);
    EXPECT(FREE, type, 2, AT(10), 20);
    EXPECT(ALLOC, type, 2, AT(10), 20);
    CHECK(tapmalloc_device_free(AT(10), release, NULL) == 0);
    EXPECT(FREE, type, 2, AT(10), 20);
    EXPECT_NO_MORE();
    CHECK(tapmalloc_memory_find(AT(10), NULL, NULL, NULL) == HOST);
}

static int release_and_reuse(void *address, void *arg) {
    (void)arg;
    return tapmalloc_device_allocated(TAPMALLOC_MEMORY_ROCM, 0, address, 8);
}

static void an_address_is_reused_before_its_free_returns(void) {
    CHECK(tapmalloc_device_allocated(TAPMALLOC_MEMORY_CUDA, 0, AT(0), 16) == 0);
    CHECK(tapmalloc_device_free(AT(0), release_and_reuse, NULL) == 0);
    CHECK(tapmalloc_memory_type(AT(0)) == TAPMALLOC_MEMORY_ROCM);
    CHECK(tapmalloc_memory_type(AT(8)) == HOST);
}

enum { MANY = 1000 };
static atomic_int writers = 2;

static void *churn(void *lane) {
    for (int step = 0; step < 2 * MANY; step++) {
        char *address = AT((step * 7 % MANY) * 64 + (uintptr_t)lane);
        CHECK(0 == (step < MANY ? tapmalloc_device_allocated(TAPMALLOC_MEMORY_CUDA, 0, address, 8)
                                : tapmalloc_device_free(address, NULL, NULL)));
    }
    writers--;
    return NULL;
}

static void look(void) {
    int device;
    CHECK(tapmalloc_memory_find(AT(MANY * 32), NULL, NULL, &device) == TAPMALLOC_MEMORY_ROCM);
    CHECK(device == 5 && tapmalloc_memory_type(AT(MANY * 32 + 8)) == HOST);
}

static void readers_and_children_race_with_writers(void) {
    CHECK(tapmalloc_device_allocated(TAPMALLOC_MEMORY_ROCM, 5, AT(MANY * 32), 8) == 0);
    pthread_t threads[2];
    for (uintptr_t i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, churn, (void *)(16 + 16 * i)) == 0);
    for (int round = 0, status; writers; round++) {
        look();
        if (round % 20000 == 0) {
            pid_t child = fork();
            if (child == 0)
                look(), _exit(tapmalloc_device_allocated(SOFTWARE, 0, AT(48), 8));
            CHECK(waitpid(child, &status, 0) == child && status == 0);
        }
    }
    for (int i = 0; i < 2; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    for (int i = 0; i < MANY * 4; i++)
        CHECK((tapmalloc_memory_type(AT(i * 16)) == HOST) == (i != MANY * 2));
}

static void the_software_device_copies(void) {
    listen();
    char *buffer = tapmalloc_software_alloc(1, 5000), back[6] = "?????";
    EXPECT(ALLOC, SOFTWARE, 1, buffer, 5000);
    CHECK(tapmalloc_software_copy(buffer + 4996, "data", 4) == 0);
    CHECK(tapmalloc_software_copy(back, buffer + 4995, 5) == 0 && !memcmp(back, "\0data", 6));
    CHECK(tapmalloc_software_copy(buffer + 4997, "data", 4) == -EINVAL);
    CHECK(tapmalloc_software_copy(back, "data", 4) == -EINVAL);
    CHECK(tapmalloc_software_copy(buffer, buffer + 8, 4) == -EINVAL);
    CHECK(tapmalloc_software_copy(NULL, buffer, 4) == -EINVAL);
    CHECK(tapmalloc_software_free(buffer + 1) == -ENOENT && tapmalloc_software_free(buffer) == 0);
    EXPECT(FREE, SOFTWARE, 1, buffer, 5000);
    CHECK(tapmalloc_software_free(buffer) == -ENOENT);
    CHECK(!tapmalloc_software_alloc(0, 0) && !tapmalloc_software_alloc(0, SIZE_MAX));
    EXPECT_NO_MORE();
}

static void the_software_device_cannot_be_touched(void) {
    const volatile char *buffer = tapmalloc_software_alloc(0, 5000);
    CHECK(buffer);
    pid_t child = fork();
    if (child == 0)
        _exit(buffer[4999]);
    int status;
    CHECK(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGSEGV);
}

MAIN(CASE(types_are_registered), CASE(a_provider_tells),
     CASE(an_address_is_reused_before_its_free_returns),
     CASE(readers_and_children_race_with_writers), CASE(the_software_device_copies),
     CASE(the_software_device_cannot_be_touched))
