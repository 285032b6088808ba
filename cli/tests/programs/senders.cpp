// A simulator whose two senders, each on a user-level stack, lose every buffer that they send.
#include <ucontext.h>

#include <cstdio>
#include <vector>

namespace simulator {

constexpr int MESSAGES = 100000;
constexpr std::size_t STACK_SIZE = 16 * 1024;

ucontext_t scheduler, actors[2];
char *volatile last_sent;

[[gnu::noinline]] void send_buffer(std::size_t size) { last_sent = new char[size]; }

template <int Actor> [[gnu::always_inline]] inline void send_all() {
    for (int message = 0; message < MESSAGES; message++) {
        send_buffer(8191);
        if (message % 1000 == 999) {
            swapcontext(&actors[Actor], &scheduler);
        }
    }
}

void first_sender() { send_all<0>(); }
void second_sender() { send_all<1>(); }

}  // namespace simulator

int main() {
    using namespace simulator;
    std::vector<char> stacks(2 * STACK_SIZE);
    for (int actor = 0; actor < 2; actor++) {
        getcontext(&actors[actor]);
        actors[actor].uc_stack = {&stacks[actor * STACK_SIZE], 0, STACK_SIZE};
        actors[actor].uc_link = &scheduler;
        makecontext(&actors[actor], actor == 0 ? first_sender : second_sender, 0);
    }
    for (int turn = 0; turn < 2 * (MESSAGES / 1000 + 1); turn++) {
        swapcontext(&scheduler, &actors[turn % 2]);
    }
    std::puts("sent");
}
