/* Single questions about who is in charge and in which mode. */
#include "guest.h"
#include <link.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void print_owner(void) {
    int (*owns)(const void *) = API(tapmalloc_owns);
    char *block = malloc(10);
    puts(owns(block) ? "ours" : "not ours");
    free(block);
}

static void print_functions_left_in_libc(void) {
    const char *names[] = {"malloc",       "free",        "calloc",         "realloc",
                           "memalign",     "valloc",      "pvalloc",        "aligned_alloc",
                           "mallopt",      "mallinfo",    "mallinfo2",      "malloc_trim",
                           "malloc_stats", "malloc_info", "posix_memalign", "malloc_usable_size"};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++) {
        Dl_info found;
        if (!HAS_GLIBC(33) && !dlsym(dlopen("libc.so.6", RTLD_NOW), names[index]))
            continue;
        CHECK(dladdr(find_in("libc.so.6", names[index]), &found));
        if (!strstr(found.dli_fname, "libtapmalloc"))
            printf("%s ", names[index]);
    }
}

static void print_process_madvise(void) {
    puts(dlsym(RTLD_DEFAULT, "process_madvise") ? "present" : "absent");
}

static void print_route(const char *route, const char *reason, void *unused) {
    (void)unused;
    printf("%s: %s\n", route, reason ? reason : "seen");
}

static void print_health(void) {
    CHECK_THAT(API(tapmalloc_health_check)(print_route, NULL), >=, 0);
    printf("mode %d\n", API(tapmalloc_hook_mode)());
}

static void print_health_where_code_is_read_only(void) {
    enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };
    if (prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0) == 0)
        print_health();
}

/* The program's own `munmap` gets a type of relocation that no loader has yet. */
static void print_health_with_a_slot_that_is_missed(void) {
    munmap(NULL, 0);
    struct link_map *program = dlopen(NULL, RTLD_NOW);
    uintptr_t tables[DT_NUM] = {0};
    for (Elf64_Dyn *entry = program->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag < DT_NUM)
            tables[entry->d_tag] = entry->d_un.d_ptr + (HAS_GLIBC(0) ? 0 : program->l_addr);
    Elf64_Sym *symbols = (Elf64_Sym *)tables[DT_SYMTAB];
    Elf64_Rela *slot = (Elf64_Rela *)tables[DT_JMPREL];
    while (strcmp((char *)tables[DT_STRTAB] + symbols[ELF64_R_SYM(slot->r_info)].st_name, "munmap"))
        slot++;
    char *page = (char *)((uintptr_t)&slot->r_info & -(uintptr_t)getpagesize());
    CHECK(!mprotect(page, 1, PROT_READ | PROT_WRITE | PROT_EXEC));
    slot->r_info = ELF64_R_INFO(ELF64_R_SYM(slot->r_info), 250);
    print_health();
}

static void print_lock_flag(void) {
    listen_with(hear, TAPMALLOC_EVENT_VM_UNMAPPED);
    char *block = memset(GLIBC(malloc)(MIB), MARK, MIB);
    watch(block);
    GLIBC(free)(block);
    CHECK(heard);
    watched = NULL;
    puts(heard_flags & TAPMALLOC_FLAG_MALLOC_LOCKED ? "locked" : "free");
}

static volatile int patcher_calls, events;

static int patchers_munmap(void *address, size_t size) {
    patcher_calls++;
    return (int)syscall(SYS_munmap, address, size);
}

static void count(tapmalloc_event *event, void *unused) {
    (void)unused;
    events += event->cause == TAPMALLOC_EVENT_MUNMAP;
}

static void later_patcher_sees_internal_calls(void) {
    listen_with(count, TAPMALLOC_EVENT_VM_UNMAPPED);
    overwrite_with_jump(dlsym(RTLD_DEFAULT, "munmap"), patchers_munmap);
    GLIBC(free)(GLIBC(malloc)(MIB));
    CHECK_THAT(patcher_calls, ==, 1);
    CHECK_THAT(events, ==, 1);
}

static void patcher_of_libc_itself_is_not_bypassed(void) {
    char *libcs = dlsym(RTLD_DEFAULT, "munmap");
    listen_with(count, TAPMALLOC_EVENT_VM_UNMAPPED);
    overwrite_with_jump(libcs, patchers_munmap);
    CHECK(munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1) == 0);
    CHECK_THAT(patcher_calls, ==, 1);
    CHECK_THAT(events, >=, 1);
}

/* Once glibc has handed out blocks, a stray pointer has to be told from them by its looks. */
static void free_a_stray_pointer(void) {
    static _Alignas(16) char global[64];
    _Alignas(16) char local[64];
    char *block = memset(GLIBC(malloc)(200), 0, 200);
    char *volatile stray = EXPECTED("global")   ? global + 32
                           : EXPECTED("stack")  ? (char *)memset(local, MARK, sizeof local) + 32
                           : EXPECTED("inside") ? block + 64
                                                : (char *)0x1000;
    void (*volatile release)(void *) = free;
    release(stray);
}

MAIN(CASE(print_owner), CASE(print_process_madvise), CASE(print_functions_left_in_libc),
     CASE(print_health), CASE(print_health_where_code_is_read_only),
     CASE(print_lock_flag), CASE(later_patcher_sees_internal_calls),
     CASE(patcher_of_libc_itself_is_not_bypassed), CASE(free_a_stray_pointer),
     CASE(print_health_with_a_slot_that_is_missed))
