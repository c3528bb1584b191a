#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace rocshmem4py {

// Each cause is raised in Python as an exception class of its own.
enum class Cause {
    runtime,
    state,
    rank,
    address,
    heap,
    mismatch,
    peer,
    type,
    value,
    overflow,
    timeout,
    unsupported,
};

// Thrown in a transport's library and caught in the binding's, so its type must be visible.
class __attribute__((visibility("default"))) Error : public std::runtime_error {
public:
    Error(Cause cause, const std::string &message) : std::runtime_error(message), cause(cause) {}
    Cause cause;
};

template <class... Parts>
std::string text(const Parts &...parts) {
    std::ostringstream out;
    (out << ... << parts);
    return out.str();
}

template <class... Parts>
[[noreturn]] __attribute__((cold, noinline)) void fail(Cause cause, Parts... parts) {
    throw Error(cause, text(parts...));
}

}  // namespace rocshmem4py
