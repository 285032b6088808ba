// Loads libred.so and gets rid of its file, as loaders of JNI libraries do. The argument says when.
#include <check.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

// Whether the kernel can map a file again from a mapping of it.
static int can_remap(void) {
    void *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open("libred.so", O_RDONLY), 0);
    CHECK(page != MAP_FAILED);
    return mremap(page, 4096, 4096, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL) != MAP_FAILED;
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    const char *when = arguments[1];
    int is_patched = strcmp(when, "patched") == 0;
    int is_early = is_patched || strcmp(when, "early") == 0;
    if (is_early && !can_remap()) SKIP("this kernel cannot remap a file with MREMAP_DONTUNMAP");

    char path[64] = "./libred.so";
    if (strcmp(when, "memory") == 0) {
        int copy = memfd_create("red", 0);
        CHECK(sendfile(copy, open(path, O_RDONLY), NULL, 1 << 30) > 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
    }
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library != NULL);
    if (is_early) CHECK(unlink("libred.so") == 0);

    struct link_map *link;
    CHECK(dlinfo(library, RTLD_DI_LINKMAP, &link) == 0);
    volatile char *header = (volatile char *)link->l_addr;
    if (is_patched) {
        CHECK(mprotect((void *)header, 4096, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
        header[EI_PAD] = 7;
    }
    ((void (*)(void))dlsym(library, "run"))();
    CHECK(header[1] == 'E' && header[EI_PAD] == 7 * is_patched);

    CHECK(dlclose(library) == 0);
    if (!is_early) CHECK(unlink("libred.so") == 0);
    _exit(0);
}
