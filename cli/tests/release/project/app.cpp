// A user's program, which fails unless tapmalloc serves its blocks and tells it of a release.
#include <atomic>
#include <iostream>
#include <tapmalloc.h>
#include <vector>

static std::atomic<size_t> released;

int main() {
    auto on_release = [](tapmalloc_event *event, void *) { released += event->size; };
    if (tapmalloc_subscribe(TAPMALLOC_EVENT_VM_UNMAPPED, 0, on_release, nullptr) < 0)
        return 1;
    bool is_ours = tapmalloc_owns(std::vector<char>(64 << 20).data());
    std::cout << tapmalloc_version() << '\n';
    return is_ours && released >= 64 << 20 ? 0 : 1;
}
