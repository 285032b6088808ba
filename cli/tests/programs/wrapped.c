// Allocates through wrappers. Built with EDITED, it stands for a later version, whose lines have moved.
#include <stdlib.h>

#define SITE __attribute__((noipa)) static

static void *volatile kept;

SITE void *plain_memory(size_t size) { return kept = malloc(size); }
SITE void *zmalloc_usable(size_t size) { return kept = plain_memory(size); }
SITE void *xmalloc(size_t size) { return kept = malloc(size); }
SITE void *new_string(size_t size) { return kept = xmalloc(size); }

SITE void load_keys(void) { kept = zmalloc_usable(1000); }
SITE void load_names(void) { kept = new_string(200); }

SITE void serve(size_t reply) {
#ifdef EDITED
#line 110
    kept = malloc(10);
    kept = malloc(3);
    kept = malloc(reply);
    kept = malloc(40);
#else
#line 100
    kept = malloc(10);
    kept = malloc(reply);
    kept = malloc(40);
#endif
}

int main(int count, char **arguments) {
    load_keys();
    load_names();
    serve(count > 1 ? atoi(arguments[1]) : 20);
    return 0;
}
