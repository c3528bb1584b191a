// What the runtime's own tests share. sanitized_core.py compiles them with it.
#pragma once

#include <atomic>
#include <cstdio>
#include <thread>

namespace aclsim {
namespace {

#define EXPECT(actual, expected) expect((actual), (expected), #actual, __LINE__)
#define OK(call) EXPECT(call, ACL_SUCCESS)

void expect(long actual, long expected, const char *what, int line) {
    if (actual == expected) return;
    std::fprintf(stderr, "line %d: %s is %ld, not %ld\n", line, what, actual, expected);
    std::_Exit(1);
}

struct TestStream {
    TestStream() { OK(aclrtCreateStream(&handle)); }
    ~TestStream() { OK(aclrtDestroyStream(handle)); }
    operator void *() const { return handle; }
    void *handle = nullptr;
};

struct TestEvent {
    TestEvent() { OK(aclrtCreateEventExWithFlag(&handle, ACL_EVENT_SYNC)); }
    ~TestEvent() { OK(aclrtDestroyEvent(handle)); }
    operator void *() const { return handle; }
    void *handle = nullptr;
};

struct Counter {
    Counter() {
        OK(aclrtMalloc(&address, sizeof(int), 0));
        const int zero = 0;
        OK(aclrtMemcpy(address, sizeof zero, &zero, sizeof zero, ACL_MEMCPY_HOST_TO_DEVICE));
    }
    ~Counter() { OK(aclrtFree(address)); }

    int increment(void *stream, size_t kernel_count = 1) const {
        const aclsimAccess access{address, nullptr, sizeof(int), 0, nullptr, nullptr, ACLSIM_WRITE};
        const auto run = [](void *, void *const *host) -> const char * {
            ++*static_cast<int *>(host[0]);
            return nullptr;
        };
        const aclsimKernel kernel{"increment", nullptr, &access,      1, run, nullptr,
                                  nullptr,     0,       kernel_count, 0};
        return aclsimLaunch(&kernel, stream);
    }

    int read() const {
        int value = -1;
        OK(aclrtMemcpy(&value, sizeof value, address, sizeof value, ACL_MEMCPY_DEVICE_TO_HOST));
        return value;
    }

    void *address = nullptr;
};

int make_wait(void *waiter, void *awaited) {
    void *event = nullptr;
    OK(aclrtCreateEventExWithFlag(&event, ACL_EVENT_SYNC));
    OK(aclrtRecordEvent(event, awaited));
    const int status = aclrtStreamWaitEvent(waiter, event);
    OK(aclrtDestroyEvent(event));
    return status;
}

}  // namespace
}  // namespace aclsim
