/* Preloaded beside the allocator under someone else's program. Each process that loads it appends
 * its name and whose malloc it got to the file named by WITNESS_LOG. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((weak)) int tapmalloc_owns(const void *);

__attribute__((constructor)) static void testify(void) {
    int saved_errno = errno;
    const char *path = getenv("WITNESS_LOG");
    int log = path == NULL ? -1 : open(path, O_WRONLY | O_APPEND | O_CREAT, 0644);
    if (log >= 0) {
        void *block = calloc(1, 100);
        int ours = tapmalloc_owns != NULL && tapmalloc_owns(block);
        dprintf(log, "%s %s\n", ours ? "tapmalloc" : "other", program_invocation_short_name);
        free(block);
        close(log);
    }
    errno = saved_errno;
}
