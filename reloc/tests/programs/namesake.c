/* A library with a function of its own that is called like the target's. */
int plain(int value) { return value + 50; }
int call_plain(int value) { return plain(value); }
