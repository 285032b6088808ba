/* A library that links tapmalloc, which puts that behind libc in the program's search order. */
#include <tapmalloc.h>

int bridge_hook_mode(void) { return tapmalloc_hook_mode(); }
