/* For programs that do not link the library themselves. It is preloaded, or needed by a library of
 * theirs, or loaded by the first use of API; the first argument is its path. */
#include <check.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <tapmalloc.h>

#define MIB ((size_t)1 << 20)
#define MARK 0x5a

static inline void *find_in(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_NOW), *found = handle ? dlsym(handle, name) : NULL;
    if (!found)
        FAIL("%s", dlerror());
    return found;
}

/* A function of libc's by the symbols in its file, which nobody has rewritten. */
static inline void *in_libcs_file(const char *name) {
    static char *_Atomic mapped;
    Dl_info libc;
    CHECK(dladdr(find_in("libc.so.6", "printf"), &libc));
    if (!mapped)
        mapped = mmap(NULL, 64 * MIB, PROT_READ, MAP_PRIVATE, open(libc.dli_fname, O_RDONLY), 0);
    char *file = mapped;
    CHECK(file != MAP_FAILED);
    Elf64_Shdr *sections = (Elf64_Shdr *)(file + ((Elf64_Ehdr *)file)->e_shoff), *table = sections;
    while (table->sh_type != SHT_DYNSYM)
        table++;
    Elf64_Sym *symbols = (Elf64_Sym *)(file + table->sh_offset);
    for (size_t index = 0; index < table->sh_size / sizeof *symbols; index++)
        if (strcmp(file + sections[table->sh_link].sh_offset + symbols[index].st_name, name) == 0)
            return (char *)libc.dli_fbase + symbols[index].st_value;
    FAIL("libc has no %s", name);
}

#define API(name) ((__typeof__(&name))find_in(case_arguments[0], #name))
/* libc's own function, whoever has taken its usual name. */
#ifdef __GLIBC__
#define GLIBC(name) ((__typeof__(&name))find_in("libc.so.6", "__libc_" #name))
#else
#define GLIBC(name) ((__typeof__(&name))in_libcs_file(#name))
#endif
#define EXPECTED(word) (strcmp(case_arguments[1], word) == 0)

static char *_Atomic watched;
static atomic_bool heard;
static atomic_uint heard_flags;

static inline void hear(tapmalloc_event *event, void *unused) {
    (void)unused;
    char *address = watched;
    if (address && (size_t)(address - (char *)event->address) < event->size && !heard) {
        CHECK_THAT(*(volatile char *)address, ==, MARK);
        heard_flags = event->flags;
        heard = true;
    }
}

static inline void listen_with(tapmalloc_handler handler, uint32_t kinds) {
    CHECK_THAT(API(tapmalloc_subscribe)(kinds, 0, handler, NULL), >, 0);
}

/* Has `heard` set by the next release of `address`, which must come while it holds its data. */
static inline void watch(char *address) {
    CHECK_THAT(*address, ==, MARK);
    heard = false;
    watched = address;
}

static inline void run_in_thread(void *(*work)(void *), size_t stack_size) {
    pthread_t thread;
    pthread_attr_t attributes;
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, stack_size));
    CHECK(!pthread_create(&thread, &attributes, work, NULL) && !pthread_join(thread, NULL));
}

/* As UCX does: an absolute jump over the start of the function. */
static inline void overwrite_with_jump(char *entry, void *target) {
#ifdef __x86_64__
    uint64_t jump[] = {0x000225ff, (uintptr_t)target};
#else
    uint64_t jump[] = {0xd61f020058000050, (uintptr_t)target};
#endif
    size_t offset = (uintptr_t)entry % getpagesize();
    CHECK(!mprotect(entry - offset, offset + sizeof jump, PROT_READ | PROT_WRITE | PROT_EXEC));
    memcpy(entry, jump, sizeof jump);
    __builtin___clear_cache(entry, entry + sizeof jump);
}
