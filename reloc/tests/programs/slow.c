/* A library that hands control to the program while the loader is relocating it. Resolvers of
 * local functions run last, when the other slots are filled and RELRO is still open. */
int plain(int);
void while_relocating(void);

static int chosen(int value) { return plain(value); }
static int (*choose(void))(int) { return while_relocating(), chosen; }
static int local(int) __attribute__((ifunc("choose")));

int call_plain(int value) { return local(value); }
