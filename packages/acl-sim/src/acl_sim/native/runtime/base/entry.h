// How every call enters the runtime: under one lock, with failures turned into error codes.
#pragma once

#include <memory>
#include <mutex>
#include <sstream>
#include <string>
#include <unordered_map>

#include "runtime/base/abi.h"

namespace aclsim {

// It knows its owner, since a page fault or a kernel may enter the runtime with it held or not.
class RuntimeMutex {
public:
    void lock() {
        mutex_.lock();
        is_held_here_ = true;
    }
    void unlock() {
        is_held_here_ = false;
        mutex_.unlock();
    }
    static bool is_held_by_this_thread() { return is_held_here_; }

private:
    std::mutex mutex_;
    static inline thread_local bool is_held_here_ = false;
};

using Lock = std::unique_lock<RuntimeMutex>;
RuntimeMutex &runtime_mutex();

template <typename... Parts>
std::string text(const Parts &...parts) {
    std::ostringstream stream;
    (stream << ... << parts);
    return stream.str();
}

struct Failure {
    int code;
    std::string message;
};

template <typename... Parts>
[[noreturn]] void fail(int code, const Parts &...parts) {
    throw Failure{code, text(parts...)};
}

inline void require(bool holds, int code, const char *otherwise) {
    if (!holds) fail(code, otherwise);
}

// ACL checks for null before it calls the runtime, and has its own code for that.
inline void require_given(const void *pointer, const char *what) {
    if (!pointer) fail(ACL_ERROR_INVALID_PARAM, what, " is null");
}

// The target of an output argument.
template <typename T>
T &output(T *pointer) {
    require_given(pointer, "an output pointer");
    return *pointer;
}

// Prints the message, unless this process already has.
void say_once(const std::string &message);

int record_failure(const char *call, Failure failure);

template <typename Body>
int enter(const char *call, Body &&body) {
    try {
        Lock lock(runtime_mutex());
        if constexpr (std::is_invocable_v<Body, Lock &>) {
            body(lock);
        } else {
            body();
        }
        return ACL_SUCCESS;
    } catch (const Failure &failure) {
        return record_failure(call, failure);
    } catch (const std::exception &error) {
        return record_failure(call, {ACL_ERROR_RT_INTERNAL_ERROR, error.what()});
    }
}

void *new_handle();

// Handles are never reused, so a stale one is always an error and never another object.
template <typename T>
class Handles {
public:
    explicit Handles(const char *kind, int stale_code = ACL_ERROR_RT_INVALID_HANDLE,
                     int null_code = ACL_ERROR_INVALID_PARAM)
        : kind_(kind), stale_code_(stale_code), null_code_(null_code) {}

    void *add(std::shared_ptr<T> object) {
        return objects_.emplace(new_handle(), std::move(object)).first->first;
    }

    std::shared_ptr<T> at(void *handle) const {
        if (!handle) fail(null_code_, "the ", kind_, " is null");
        const auto found = objects_.find(handle);
        if (found == objects_.end()) fail(stale_code_, handle, " is not a live ", kind_);
        return found->second;
    }

    bool contains(void *handle) const { return objects_.count(handle); }
    void remove(void *handle) { objects_.erase(handle); }
    auto begin() const { return objects_.begin(); }
    auto end() const { return objects_.end(); }

private:
    const char *kind_;
    int stale_code_, null_code_;
    std::unordered_map<void *, std::shared_ptr<T>> objects_;
};

}  // namespace aclsim
