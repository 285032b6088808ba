/* Objects as `-z mark-plt` makes them, whatever this linker and loader can do. The argument is a
 * library with full RELRO, whose call of `plain` is marked here once it has been bound. */
#include "driver.h"
#include <link.h>

#define CALLER case_arguments[0]

REPLACEMENT(plain)

static void *library;
static Elf64_Rela *relocation;
static unsigned char *jump;

static void overwrite(void *place, const void *bytes, size_t size, int protection) {
    size_t span = (char *)place + size - (char *)page_of(place);
    CHECK(mprotect(page_of(place), span, protection | PROT_WRITE) == 0);
    memcpy(place, bytes, size);
    CHECK(mprotect(page_of(place), span, protection) == 0);
}

/* Gives the relocation the place of its PLT jump as an addend. */
static void mark(void) {
    struct link_map *map = library = load(CALLER, RTLD_NOW);
    function **slot = slot_of(CALLER, "plain");
    for (Elf64_Dyn *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_JMPREL)
            relocation = (Elf64_Rela *)entry->d_un.d_ptr;
    while (map->l_addr + relocation->r_offset != (uintptr_t)slot)
        relocation++;
    for (jump = (unsigned char *)find(library, "call_plain");; jump--) {
        int32_t distance;
        memcpy(&distance, jump + 2, sizeof distance);
        if (jump[0] == 0xff && jump[1] == 0x25 && jump + 6 + distance == (unsigned char *)slot)
            break;
    }
    int64_t addend = (uintptr_t)jump - map->l_addr;
    overwrite(&relocation->r_addend, &addend, sizeof addend, PROT_READ);
    plain_hook = HOOK("plain", plain_replacement);
}

/* Fills the PLT entry as the loader does under `glibc.cpu.plt_rewrite`. */
static void jump_directly(bool is_absolute) {
    unsigned char code[16], *entry = jump - (uintptr_t)jump % sizeof code;
    intptr_t target = (intptr_t)*slot_of(CALLER, "plain");
    int32_t distance = (int32_t)(target - (intptr_t)(entry + 5));
    memset(code, 0xcc, sizeof code);
    if (is_absolute) {
        memcpy(code, "\xd5\x00\xa1", 3);
        memcpy(code + 3, &target, sizeof target);
    } else {
        code[0] = 0xe9;
        memcpy(code + 1, &distance, sizeof distance);
    }
    overwrite(entry, code, sizeof code, PROT_READ | PROT_EXEC);
}

static void check_there_and_back(void) {
    OK(redirect(LIST(plain_hook), NULL));
    CHECK_THAT(find(library, "call_plain")(0), ==, 1 + HOOKED);
    CHECK(!is_bypassed("plain") && !is_writable(jump));
    OK(restore(LIST(plain_hook)));
    CHECK_THAT(find(library, "call_plain")(0), ==, 1);
}

static void slot_with_an_addend(void) {
    mark();
    check_there_and_back();
}

static void entry_that_jumps_directly(void) {
    mark();
    jump_directly(false);
    CHECK_THAT(find(library, "call_plain")(0), ==, 1);
    check_there_and_back();
}

static void entry_that_jumps_to_an_absolute_address(void) {
    mark();
    jump_directly(true);
    check_there_and_back();
}

static void entry_that_cannot_be_written(void) {
    mark();
    jump_directly(false);
    seal(jump, PROT_READ | PROT_EXEC);
    REFUSED(redirect(LIST(plain_hook), NULL), "Protection");
    CHECK_THAT(find(library, "call_plain")(0), ==, 1);
}

static void relocation_of_an_unknown_type_is_noticed(void) {
    mark();
    uint64_t info = ELF64_R_INFO(ELF64_R_SYM(relocation->r_info), 250);
    overwrite(&relocation->r_info, &info, sizeof info, PROT_READ);
    OK(redirect(LIST(plain_hook), NULL));
    CHECK_THAT(find(library, "call_plain")(0), ==, 1);
    CHECK(is_bypassed("plain"));
}

MAIN(CASE(slot_with_an_addend), CASE(entry_that_jumps_directly),
     CASE(entry_that_jumps_to_an_absolute_address), CASE(entry_that_cannot_be_written),
     CASE(relocation_of_an_unknown_type_is_noticed))
