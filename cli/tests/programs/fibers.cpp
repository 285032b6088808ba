// Allocates on a Boost.Context stack that ends at a guard page.
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <string>

namespace context = boost::context;

std::string *volatile kept;

[[gnu::noinline]] void name_packet() { kept = new std::string(999, 'x'); }

[[gnu::noinline]] context::fiber actor(context::fiber &&scheduler) {
    for (int step = 0; step < 10; step++) {
        name_packet();
        scheduler = std::move(scheduler).resume();
    }
    return std::move(scheduler);
}

int main() {
    context::fiber fiber(std::allocator_arg, context::protected_fixedsize_stack(16 * 1024), actor);
    while (fiber) {
        fiber = std::move(fiber).resume();
    }
}
