// Loops for callgrind to count. Each runs twice: over the allocator, and over stubs
// that are a single return instruction. `mark` ends a count, and a line on stdout
// names it: the operation, the repetitions, and the stub instructions in each.
#include "../bench.h"

#include <dlfcn.h>

asm(".text\n.hidden stub\n.globl stub\n.p2align 2\nstub: ret");
extern "C" void stub();
extern "C" [[gnu::noipa]] void mark() { asm volatile(""); }

namespace {

constexpr size_t REPETITIONS = 102400, SIZE = 64, BATCH = 256;

struct Heap {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    void *(*create)(size_t);
    void (*destroy)(void *, size_t);
};

template <class Find> Heap heap_of(Find find) {
    return {decltype(Heap::malloc)(find("malloc")),   decltype(Heap::calloc)(find("calloc")),
            decltype(Heap::realloc)(find("realloc")), decltype(Heap::free)(find("free")),
            decltype(Heap::create)(find("_Znwm")),    decltype(Heap::destroy)(find("_ZdlPvm"))};
}

[[gnu::noipa]] void pair(const Heap &heap) {
    for (size_t count = 0; count < REPETITIONS; count++)
        heap.free(heap.malloc(SIZE));
}

[[gnu::noipa]] void batch(const Heap &heap) {
    void *blocks[BATCH];
    for (size_t count = 0; count < REPETITIONS; count += BATCH) {
        for (void *&block : blocks)
            block = heap.malloc(SIZE);
        for (void *block : blocks)
            heap.free(block);
    }
}

[[gnu::noipa]] void middle(const Heap &heap) {
    for (size_t count = 0; count < REPETITIONS; count++)
        heap.free(heap.malloc(4000));
}

[[gnu::noipa]] void zeroed(const Heap &heap) {
    for (size_t count = 0; count < REPETITIONS; count++)
        heap.free(heap.calloc(1, SIZE));
}

[[gnu::noipa]] void grown(const Heap &heap) {
    for (size_t count = 0; count < REPETITIONS; count++)
        heap.free(heap.realloc(heap.malloc(SIZE), 2 * SIZE));
}

[[gnu::noipa]] void object(const Heap &heap) {
    for (size_t count = 0; count < REPETITIONS; count++)
        heap.destroy(heap.create(SIZE), SIZE);
}

} // namespace

int main() {
    const Heap real = heap_of([](const char *name) { return dlsym(RTLD_DEFAULT, name); });
    const Heap stubs = heap_of([](const char *) { return (void *)stub; });
    const struct {
        const char *name;
        void (*loop)(const Heap &);
        int calls;
    } operations[] = {{"malloc", pair, 2},   {"calloc", zeroed, 2},      {"realloc", grown, 3},
                      {"new", object, 2},    {"malloc-batch", batch, 2}, {"malloc-4000", middle, 2}};

    // A real heap is never empty: keep a block of each size. This also links libstdc++.
    static void *volatile kept[3];
    kept[0] = ::operator new(SIZE), kept[1] = malloc(2 * SIZE), kept[2] = malloc(4000);
    require(kept[1] && kept[2], "out of memory");

    for (const auto &operation : operations) {
        printf("%s %zu %d\n", operation.name, REPETITIONS, operation.calls);
        operation.loop(real);
        mark();
        operation.loop(real);
        mark();
        operation.loop(stubs);
        mark();
    }
}
