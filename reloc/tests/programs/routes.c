/* Every way to reach a function. The argument is the caller library, which is not yet loaded. */
#include "driver.h"
#include <elf.h>

int plain(int), other(int), toupper(int);
#define CALLER case_arguments[0]

REPLACEMENT(plain)
REPLACEMENT(other)
REPLACEMENT(toupper)
REPLACEMENT(twice)
REPLACEMENT(same)
REPLACEMENT(indirect)

static hook *all[7];

static hook **make_all(void) {
    all[0] = plain_hook = HOOK("plain", plain_replacement);
    all[1] = other_hook = HOOK("other", other_replacement);
    all[2] = toupper_hook = HOOK("toupper", toupper_replacement);
    all[3] = twice_hook = HOOK("twice", twice_replacement);
    all[4] = same_hook = HOOK("same", same_replacement);
    all[5] = indirect_hook = HOOK("indirect", indirect_replacement);
    return all;
}

static void check_program(int added) {
    CHECK_THAT(plain(0), ==, 1 + added);
    CHECK_THAT(toupper('a'), ==, 'A' + added);
    CHECK_THAT(find(RTLD_DEFAULT, "plain")(0), ==, 1 + added);
    CHECK_THAT(find(RTLD_NEXT, "toupper")('a'), ==, 'A' + added);
    CHECK_THAT(find(RTLD_DEFAULT, "indirect")(0), ==, 7 + added);
}

static void check_library(void *library, int added) {
    CHECK_THAT(find(library, "call_plain")(0), ==, 1 + added);
    CHECK_THAT(find(library, "call_libc")('a'), ==, 'A' + added);
    CHECK_THAT(find(library, "call_constant")(0), ==, 2 + added);
    CHECK_THAT(find(library, "call_changing")(0), ==, 2 + added);
    CHECK_THAT(find(library, "call_indirect")(0), ==, 7 + added);
    CHECK_THAT(find(library, "call_twice")(0), ==, 5 + added);
    CHECK_THAT(find(library, "call_same")(0), ==, 6 + added);
    CHECK_THAT(find(library, "call_old_same")(0), ==, 6 + added);
#ifdef __GLIBC__
    CHECK_THAT(find(library, "call_old_twice")(0), ==, 4);
#endif
}

static void there_and_back(void *library) {
    for (int round = 0; round < 2; round++) {
        struct report report;
        OK(redirect(all, &report));
        CHECK(report.later_loads && report.skipped == 0 && is_redirected(plain_hook));
        check_program(HOOKED);
        check_library(library, HOOKED);
        OK(redirect(all, &report));
        CHECK_THAT(report.slots, ==, 0);
        OK(restore(all));
        CHECK(!is_redirected(plain_hook));
        check_program(0);
        check_library(library, 0);
    }
}

static void before_the_first_call(void) {
    make_all();
    there_and_back(load(CALLER, RTLD_LAZY));
}

static void after_the_first_call(void) {
    void *library = load(CALLER, RTLD_LAZY);
    check_program(0);
    check_library(library, 0);
    make_all();
    there_and_back(library);
}

static void load_later(int flags) {
    OK(redirect(make_all(), NULL));
    void *library = load(CALLER, flags);
    CHECK_THAT(find(library, "constructor_result")(0), ==, 2 + HOOKED);
    check_library(library, HOOKED);
    OK(restore(all));
    check_library(library, 0);
}

static void later_load(void) { load_later(RTLD_LAZY); }
static void later_load_bound_at_once(void) { load_later(RTLD_NOW); }
static void later_deep_binding(void) { load_later(RTLD_LAZY | RTLD_DEEPBIND); }

/* Without PIE this makes the program's PLT stub the function's address for everyone. */
static void address_taken_by_the_program(void) {
    void *library = load(CALLER, RTLD_NOW);
    OK(redirect(make_all(), NULL));
    function *volatile pointer = other;
    CHECK_THAT(pointer(0), ==, 2 + HOOKED);
    CHECK(pointer == *(function **)dlsym(library, "constant_pointer"));
    CHECK_THAT(previous(other_hook)(0), ==, 2);
}

static void one_version(void) {
    void *library = load(CALLER, RTLD_NOW);
    twice_hook = hook_with("twice", twice_replacement, "OLD", NULL, false);
    same_hook = hook_with("same", same_replacement, "NEW", NULL, false);
    OK(redirect(LIST(twice_hook, same_hook), NULL));
    for (int round = 0; round < 2; round++) {
        CHECK_THAT(find(library, "call_old_twice")(0), ==, 4 + HOOKED);
        CHECK_THAT(find(library, "call_twice")(0), ==, 5);
        CHECK_THAT(find(library, "call_old_same")(0), ==, 6);
        CHECK_THAT(find(library, "call_same")(0), ==, 6 + HOOKED);
        dlclose(library);
        library = load(CALLER, RTLD_LAZY);
    }
}

static void symbols_alone(void) {
    void *library = load(CALLER, RTLD_NOW);
    check_library(library, 0);
    OK(redirect_symbols(make_all()));
    check_library(library, 0);
    dlclose(library);
    library = load(CALLER, RTLD_NOW | RTLD_DEEPBIND);
    CHECK_THAT(find(library, "call_libc")('a'), ==, 'A' + HOOKED);
    OK(redirect(all, NULL));
    check_program(HOOKED);
    OK(restore(all));
    check_program(0);
    check_library(library, 0);
}

/* As under PR_SET_MDWE, where symbols share a segment with code. */
static void symbols_that_cannot_be_written(void) {
    void *library = load(CALLER, RTLD_LAZY);
    const Elf64_Sym *symbol;
    Dl_info info;
    CHECK(dladdr1(find(RTLD_NEXT, "plain"), &info, (void **)&symbol, RTLD_DL_SYMENT));
    seal(symbol, PROT_READ | PROT_EXEC);
    REFUSED(redirect_symbols(make_all()), "Protection");
    CHECK_THAT(find(RTLD_NEXT, "toupper")('a'), ==, 'A');
    struct report report;
    OK(redirect(all, &report));
    CHECK(!report.later_loads);
    CHECK_THAT(plain(0), ==, 1 + HOOKED);
    check_library(library, HOOKED);
    dlclose(library);
    library = load(CALLER, RTLD_LAZY);
    CHECK_THAT(find(library, "call_plain")(0), ==, 1);
    OK(redirect(all, NULL));
    check_library(library, HOOKED);
    OK(restore(all));
    check_library(library, 0);
}

MAIN(CASE(before_the_first_call), CASE(after_the_first_call), CASE(later_load),
     CASE(later_load_bound_at_once), CASE(later_deep_binding), CASE(address_taken_by_the_program),
     CASE(one_version), CASE(symbols_alone), CASE(symbols_that_cannot_be_written))
