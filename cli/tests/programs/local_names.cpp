// Loses a block in a function for which GCC's debug information has only the last part of the name.
#include <cstdlib>

static void *volatile last;

namespace {
void hidden(int size) { last = malloc(size); }
}  // namespace

void outer(int size) {
    [](int bytes) { last = malloc(bytes); }(size);
}

int main(int, char **arguments) {
    (arguments[1][0] == 'h' ? hidden : outer)(10);
    last = nullptr;
}
