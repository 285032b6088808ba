// Uses every form of `new` and `delete`, and returns how many blocks that took.
#include <new>
#include <stdexcept>

extern "C" long use_every_operator() {
    const std::align_val_t align{64};
    operator delete(operator new(8));
    operator delete(operator new(8), 8);
    operator delete(operator new(8, std::nothrow), std::nothrow);
    operator delete[](operator new[](8));
    operator delete[](operator new[](8), 8);
    operator delete[](operator new[](8, std::nothrow), std::nothrow);
    operator delete(operator new(8, align), align);
    operator delete(operator new(8, align), 8, align);
    operator delete(operator new(8, align, std::nothrow), align, std::nothrow);
    operator delete[](operator new[](8, align), align);
    operator delete[](operator new[](8, align), 8, align);
    operator delete[](operator new[](8, align, std::nothrow), align, std::nothrow);
    // The C++ library's own call.
    std::runtime_error holder("a string in a block");
    return 13;
}
