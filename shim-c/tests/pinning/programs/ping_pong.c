/* Two ranks pass buffers that are new each time, and then check that tapmalloc's subscriber and
 * the MPI library's both hear of releases. The argument says whose hooks that library uses:
 * `patcher`, which are Open MPI's own, or `ucm`. */
#include <check.h>
#include <mpi.h>
#include <stdbool.h>

#include "two_listeners.h"

/* Open MPI's own, which its registration caches use. It installs no header for them by default. */
extern char opal_memory_base_framework[];
int mca_base_framework_open(void *framework, int flags);
int opal_mem_hooks_register_release(void (*)(void *, size_t, void *, bool), void *arg);

static void on_patcher(void *address, size_t size, void *arg, bool from_allocator) {
    (void)arg, (void)from_allocator;
    theirs |= covers(address, size);
}

int main(int argc, char **argv) {
    int rank;
    CHECK(MPI_Init(&argc, &argv) == MPI_SUCCESS && !MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    if (strcmp(argv[1], "ucm") == 0) {
        CHECK(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, on_theirs, NULL) == UCS_OK);
    } else {
        CHECK(mca_base_framework_open(opal_memory_base_framework, 0) == 0);
        CHECK(opal_mem_hooks_register_release(on_patcher, NULL) == 0);
    }
    CHECK(tapmalloc_subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, on_ours, NULL) > 0);

    for (int round = 0; round < 22; round++) {
        int size = 1 << round;
        char *buffer = memset(malloc(size), rank == round % 2 ? round : -1, size);
        if (rank == round % 2)
            MPI_Send(buffer, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(buffer, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(buffer[0] == round && memcmp(buffer, buffer + 1, size - 1) == 0);
        free(buffer);
    }

    if (rank == 0)
        release_by_munmap_and_free();
    return MPI_Finalize();
}
