/* A library that reaches the target, and libc, by every kind of relocation. */
int toupper(int);

int plain(int), other(int), twice(int), same(int), indirect(int), old_twice(int), old_same(int);
__asm__(".symver old_twice, twice@OLD");
__asm__(".symver old_same, same@OLD");

int (*const volatile constant_pointer)(int) = other;
int (*changing_pointer)(int) = other;
static int seen_by_constructor;

__attribute__((constructor)) static void start(void) { seen_by_constructor = other(0); }

int call_plain(int value) { return plain(value); }
int call_libc(int value) { return toupper(value); }
int call_twice(int value) { return twice(value); }
int call_old_twice(int value) { return old_twice(value); }
int call_same(int value) { return same(value); }
int call_old_same(int value) { return old_same(value); }
int call_indirect(int value) { return indirect(value); }
int call_constant(int value) { return constant_pointer(value); }
int call_changing(int value) { return changing_pointer(value); }
int constructor_result(int value) { return seen_by_constructor + value; }
