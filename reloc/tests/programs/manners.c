/* Neighbours, failures and threads. The arguments are libraries that are not yet loaded. */
#include "driver.h"
#include <elf.h>

int plain(int), other(int), toupper(int);
#define CALLER case_arguments[0] /* with full RELRO */
#define LAZY_CALLER case_arguments[1]
#define NAMESAKE case_arguments[2]

REPLACEMENT(plain)
REPLACEMENT(other)

static hook **both(void) {
    static hook *list[3];
    list[0] = plain_hook = HOOK("plain", plain_replacement);
    list[1] = other_hook = HOOK("other", other_replacement);
    return list;
}

static function *behind_rival;
static int rival(int value) { return behind_rival(value) + RIVAL; }
static int third_party(int value) { return -value; }

/* Writes a slot as a careless hooker does, leaving the page writable. */
static void overwrite(function **slot, function *target) {
    CHECK(mprotect(page_of(slot), getpagesize(), PROT_READ | PROT_WRITE) == 0);
    *slot = target;
}

static void protections_stay_as_they_were(void) {
    void *library = load(CALLER, RTLD_NOW);
    function **slot = slot_of(CALLER, "plain"), **variable = dlsym(library, "changing_pointer");
    CHECK(!is_writable(slot));
    CHECK(mprotect(page_of(variable), getpagesize(), PROT_READ) == 0);
    hook **list = both();
    OK(redirect(list, NULL));
    CHECK(*slot == plain_replacement && *variable == other_replacement);
    CHECK(!is_writable(slot) && !is_writable(variable));
#ifdef __GLIBC__
    const Elf64_Sym *symbol;
    Dl_info info;
    CHECK(dladdr1(find(library, "call_plain"), &info, (void **)&symbol, RTLD_DL_SYMENT));
    OK(redirect(LIST(HOOK("call_plain", third_party)), NULL));
    CHECK(find(library, "call_plain") == third_party && !is_writable((void *)symbol));
#endif

    CHECK(mprotect(page_of(variable), getpagesize(), PROT_READ | PROT_WRITE) == 0);
    overwrite(slot, *slot);
    OK(restore(list));
    CHECK(is_writable(slot) && is_writable(variable));
}

static void changed_variable_is_left(void) {
    void *library = load(CALLER, RTLD_NOW);
    *(function **)dlsym(library, "changing_pointer") = third_party;
    OK(redirect(both(), NULL));
    CHECK_THAT(find(library, "call_changing")(9), ==, -9);
    CHECK_THAT(other(0), ==, 2 + HOOKED);
}

static void namesake_is_left(void) {
    NEEDS_GLIBC("RTLD_DEEPBIND");
    void *library = load(NAMESAKE, RTLD_NOW | RTLD_DEEPBIND);
    hook **list = both();
    OK(redirect(list, NULL));
    CHECK_THAT(find(library, "call_plain")(0), ==, 50);
    CHECK_THAT(plain(0), ==, 1 + HOOKED);
    OK(restore(list));
    plain_hook = hook_with("plain", plain_replacement, NULL, "libnamesake.so", false);
    OK(redirect(LIST(plain_hook), NULL));
    CHECK_THAT(find(library, "call_plain")(0), ==, 50 + HOOKED);
    CHECK_THAT(plain(0), ==, 1);
}

static void earlier_hooker_still_runs(void) {
    void *library = load(CALLER, RTLD_NOW), *second = load(LAZY_CALLER, RTLD_NOW);
    CHECK_THAT(plain(0), ==, 1);
    behind_rival = find(RTLD_DEFAULT, "plain");
    overwrite(slot_of(CALLER, "plain"), rival);
    overwrite(slot_of(LAZY_CALLER, "plain"), third_party);
    hook **list = both();
    struct report report;
    OK(redirect(list, &report));
    CHECK_THAT(report.skipped, ==, 1);
    CHECK_THAT(find(library, "call_plain")(0), ==, 1 + RIVAL + HOOKED);
    CHECK_THAT(find(second, "call_plain")(9), ==, -9);
    CHECK(original(plain_hook) == behind_rival);
    OK(restore(list));
    CHECK_THAT(find(library, "call_plain")(0), ==, 1 + RIVAL);
    CHECK_THAT(plain(0), ==, 1);
}

static void later_hooker_is_not_cut_off(void) {
    void *library = load(CALLER, RTLD_NOW);
    hook **list = both();
    OK(redirect(list, NULL));
    function **slot = slot_of(CALLER, "plain");
    behind_rival = *slot;
    overwrite(slot, rival);
    OK(redirect(list, NULL));
    REFUSED(restore(list), "Covered");
    CHECK_THAT(find(library, "call_plain")(0), ==, 1 + HOOKED + RIVAL);
    CHECK_THAT(other(0), ==, 2 + HOOKED);
    *slot = behind_rival;
    OK(restore(list));
    CHECK_THAT(find(library, "call_plain")(0), ==, 1);
}

static void hooks_stack(void) {
    hook *upper = HOOK("plain", rival), **list = both();
    OK(redirect(list, NULL));
    OK(redirect(LIST(upper), NULL));
    behind_rival = previous(upper);
    CHECK_THAT(plain(0), ==, 1 + HOOKED + RIVAL);
    REFUSED(restore(list), "Covered");
    OK(restore(LIST(upper)));
    CHECK_THAT(plain(0), ==, 1 + HOOKED);
    OK(restore(list));
    CHECK_THAT(plain(0), ==, 1);
}

static hook *toupper_hook;
static int toupper_replacement(int value) {
    static _Thread_local bool inside;
    if (inside)
        return original(toupper_hook)(value);
    inside = true;
    int result = previous(toupper_hook)(value);
    inside = false;
    return result + HOOKED;
}

static void preloaded_wrapper_still_runs(void) {
    void *deep = load(CALLER, RTLD_NOW | RTLD_DEEPBIND);
    toupper_hook = HOOK("toupper", toupper_replacement);
    OK(redirect(LIST(toupper_hook), NULL));
    void *later = load(LAZY_CALLER, RTLD_NOW);
    CHECK_THAT(toupper('a'), ==, 'A' + WRAPPED + HOOKED);
    CHECK_THAT(find(deep, "call_libc")('a'), ==, 'A' + WRAPPED + HOOKED);
    CHECK_THAT(find(later, "call_libc")('a'), ==, 'A' + WRAPPED + HOOKED);
    OK(restore(LIST(toupper_hook)));
    /* musl has no RTLD_DEEPBIND. */
    CHECK(*slot_of(CALLER, "toupper") == (HAS_GLIBC(0) ? original : previous)(toupper_hook));
    CHECK(*slot_of(LAZY_CALLER, "toupper") == previous(toupper_hook));
}

static void bad_lists_change_nothing(void) {
    both();
    REFUSED(redirect(LIST(plain_hook, HOOK("nowhere", rival)), NULL), "NotFound");
    REFUSED(redirect(LIST(plain_hook, HOOK("variable", rival)), NULL), "NotFound");
    REFUSED(redirect(LIST(hook_with("plain", rival, "NEW", NULL, false)), NULL), "NotFound");
    REFUSED(redirect(LIST(hook_with("plain", rival, NULL, "c.so.6", false)), NULL), "NotFound");
    REFUSED(redirect_symbols(LIST(plain_hook, HOOK("plain", rival))), "Duplicate");
    CHECK(plain(0) == 1 && !is_redirected(plain_hook));

    hook *absent = hook_with("nowhere", rival, NULL, NULL, true);
    OK(redirect(LIST(absent, plain_hook), NULL));
    CHECK(plain(0) == 1 + HOOKED && !is_redirected(absent) && !previous(absent));
}

static void refused_page_undoes_everything(void) {
    void *first = load(LAZY_CALLER, RTLD_NOW);
    load(CALLER, RTLD_NOW);
    CHECK_THAT(plain(0), ==, 1);
    seal(slot_of(CALLER, "plain"), PROT_READ);
    errno = 77;
    REFUSED(redirect(both(), NULL), "Protection");
    CHECK_THAT(errno, ==, 77);
    CHECK(plain(0) == 1 && other(0) == 2 && !is_redirected(plain_hook));
    CHECK_THAT(find(first, "call_plain")(0), ==, 1);
    CHECK_THAT(find(first, "call_constant")(0), ==, 2);
    CHECK_THAT(find(RTLD_DEFAULT, "plain")(0), ==, 1);
}

static atomic_long allocations;
#ifdef __GLIBC__
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}
void *calloc(size_t count, size_t size) {
    allocations++;
    return __libc_calloc(count, size);
}
#endif

static void nothing_is_allocated(void) {
    hook **list = both(), *for_toupper = HOOK("toupper", third_party);
    long before = allocations;
    CHECK_THAT(before, >, 0);
    OK(redirect_symbols(list));
    OK(redirect(list, NULL));
    OK(restore(list));
    hook **in_libc = LIST(for_toupper);
    OK(patch(in_libc));
    OK(unpatch(in_libc));
    CHECK_THAT(allocations, ==, before);
}

static void pinned_library_stays(void) {
    void *library = load(CALLER, RTLD_NOW);
    function *call = find(library, "call_plain");
    OK(pin(call));
    OK(pin(rival));
    REFUSED(pin(&library), "NoObject");
    dlclose(library);
    CHECK_THAT(call(0), ==, 1);
}

static atomic_bool stop;
static atomic_long loads;
/* Odd while the hooks are certainly in. */
static atomic_long epoch;

static void *load_and_call(void *path) {
    while (!stop) {
        void *library = load(path, RTLD_NOW);
        function *call = find(library, "call_plain");
        long before = epoch;
        int result = call(0);
        CHECK(result == 1 + HOOKED || (result == 1 && !(before % 2 && before == epoch)));
        dlclose(library);
        loads++;
    }
    return NULL;
}

static void others_load_and_unload(void) {
    hook **list = both();
    pthread_t threads[2];
    for (int index = 0; index < 2; index++)
        CHECK(pthread_create(&threads[index], NULL, load_and_call, case_arguments[index]) == 0);
    for (int round = 0; round < 150; round++) {
        OK(redirect(list, NULL));
        epoch++;
        for (long seen = loads; loads == seen;)
            usleep(20);
        epoch++;
        OK(restore(list));
    }
    stop = true;
    for (int index = 0; index < 2; index++)
        pthread_join(threads[index], NULL);
}

static void *redirect_and_call(void *list) {
    OK(redirect(list, NULL));
    CHECK_THAT(plain(0), ==, 1 + HOOKED);
    return NULL;
}

static void threads_race_to_redirect(void) {
    hook **list = both();
    CHECK_THAT(plain(0), ==, 1);
    for (int round = 0; round < 50; round++) {
        pthread_t threads[3];
        for (int index = 0; index < 3; index++)
            CHECK(pthread_create(&threads[index], NULL, redirect_and_call, list) == 0);
        for (int index = 0; index < 3; index++)
            pthread_join(threads[index], NULL);
        OK(restore(list));
        CHECK_THAT(plain(0), ==, 1);
    }
}

extern void (*while_choosing)(void);
static atomic_bool relocating;
REPLACEMENT(indirect)

/* Holds the loader up between finding the old function and storing it in the slot. */
static void dawdle(void) {
    if (!atomic_exchange(&relocating, true))
        usleep(100000);
}

static void *load_now(void *path) { return load(path, RTLD_NOW); }

static void library_in_the_middle_of_relocation(void) {
    pthread_t thread;
    void *library;
    while_choosing = dawdle;
    CHECK(pthread_create(&thread, NULL, load_now, CALLER) == 0);
    while (!relocating)
        usleep(100);
    indirect_hook = HOOK("indirect", indirect_replacement);
    OK(redirect(LIST(indirect_hook), NULL));
    pthread_join(thread, &library);
    CHECK_THAT(find(library, "call_indirect")(0), ==, 7 + HOOKED);
    CHECK(!is_writable(slot_of(CALLER, "indirect")));
}

MAIN(CASE(protections_stay_as_they_were), CASE(changed_variable_is_left), CASE(namesake_is_left),
     CASE(earlier_hooker_still_runs), CASE(later_hooker_is_not_cut_off), CASE(hooks_stack),
     CASE(preloaded_wrapper_still_runs), CASE(bad_lists_change_nothing),
     CASE(refused_page_undoes_everything), CASE(nothing_is_allocated), CASE(pinned_library_stays),
     CASE(others_load_and_unload), CASE(threads_race_to_redirect),
     CASE(library_in_the_middle_of_relocation))
