#include "corpus.h"

#include <locale>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

struct Node {
    std::shared_ptr<Node> next;
};
struct Counted {
    ~Counted() { use(this); }
};
struct Left {
    virtual ~Left() = default;
};
struct Right {
    virtual ~Right() = default;
};
struct Both : Left, Right {};

template <typename T>
NOINLINE T *make() {
    // cppcheck-suppress leakReturnValNotUsed
    return static_cast<T *>(use(new T()));
}

NOINLINE static void *make_array() { return use(new char[40]); }
NOINLINE static void *make_plain() { return use(malloc(50)); }

NOINLINE static void attach(void **owner) {
    *owner = use(calloc(1, 60));
    use(owner);
}

static void *volatile global;

static void operators() {
    use(make<int>());
    use(make_array());
    use(make_plain());
    attach(make<void *>());
}

static void shared_cycle() {
    auto first = std::make_shared<Node>(), second = std::make_shared<Node>();
    first->next = second;
    second->next = first;
}

static void containers() {
    static auto *kept = new std::map<std::string, std::vector<int>>;
    (*kept)[std::string(100, 'k')].resize(1000);
}

static void empty_array() { global = new Counted[0]; }
static void second_base() { global = static_cast<Right *>(new Both); }
static void global_locale() { std::locale::global(std::locale(std::locale(), new std::numpunct<char>)); }

static void exception_in_thread() {
    std::thread([] {
        try {
            throw std::runtime_error("caught");
        } catch (const std::exception &) {
        }
    }).join();
}

static void refused() {
    try {
        use(new char[reinterpret_cast<size_t>(use(reinterpret_cast<void *>(size_t{1} << 60)))]);
    } catch (const std::bad_alloc &) {
        use(make_plain());
    }
}

static const example all[] = {
    {"operators", operators, {102, 4, 60, 1}},
    {"shared_cycle", shared_cycle, {32, 1, 32, 1}},
    {"containers", containers, {}},
    {"empty_array", empty_array, {}},
    {"second_base", second_base, {}},
    {"global_locale", global_locale, {}},
    {"exception_in_thread", exception_in_thread, {}},
    {"refused", refused, {50, 1, 0, 0}},
};

int main(int, char **arguments) { return run_example(all, std::size(all), arguments[1]); }
