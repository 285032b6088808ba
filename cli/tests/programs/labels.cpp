// Allocates through wrappers, from functions whose long names differ only at their ends.
#include <cstdlib>

#define SITE __attribute__((noipa))

static void *volatile kept;

extern "C" SITE void *xmalloc(size_t size) { return kept = malloc(size); }
SITE void *from_pool(size_t size) { return kept = malloc(size); }

template <typename Key> struct SessionCache {
    SITE static void remember_the_entry_for_a_client_that_connects_over_ipv4(Key) { kept = from_pool(3000000); }
    SITE static void remember_the_entry_for_a_client_that_connects_over_ipv6(Key) { kept = from_pool(2000000); }
};

SITE void load_names() { kept = xmalloc(1234567); }

int main() {
    SessionCache<int>::remember_the_entry_for_a_client_that_connects_over_ipv4(0);
    SessionCache<int>::remember_the_entry_for_a_client_that_connects_over_ipv6(0);
    load_names();
}
