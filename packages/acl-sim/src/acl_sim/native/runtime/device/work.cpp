#include "runtime/device/work.h"

#include <cstring>
#include <string_view>

#include "runtime/base/findings.h"
#include "runtime/base/settings.h"
#include "runtime/device/races.h"

namespace aclsim {
namespace {

bool mentions(std::string_view text, std::initializer_list<const char *> words) {
    return std::any_of(words.begin(), words.end(),
                       [&](auto word) { return text.find(word) != text.npos; });
}

class Kernel : public Work {
public:
    explicit Kernel(const aclsimKernel &kernel)
        : Work(intern(kernel.name), kernel.call_site, {}), kernel_(kernel) {}
    ~Kernel() override {
        if (kernel_.release) kernel_.release(kernel_.data);
    }
    bool is_host_code() const override { return kernel_.is_host_code; }

protected:
    void run(void *const *host_addresses, int device, Lock &lock) override {
        const char *error = nullptr;
        const auto call = [&] { error = kernel_.run(kernel_.data, host_addresses); };
        is_host_code() ? scheduler().unlocked(lock, call) : call();
        if (error) {
            if (mentions(error, {"out of bounds", "out of range"})) {
                const std::string culprit = describe_call(name(), call_site());
                report_finding("out of bounds", culprit, text(culprit, ": ", error));
            }
            fail(ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, error);
        }
        if (settings().fault != Fault::none) plant_faults(host_addresses, device);
    }

private:
    void plant_faults(void *const *host_addresses, int device) {
        const bool is_random =
            mentions(name(), {"Normal", "Uniform", "Random", "Dropout", "Bernoulli"});
        for (size_t index = 0; index < accesses.size(); ++index) {
            Access &access = accesses[index];
            const uint64_t span = access.footprint.span();
            if (access.mode == ACLSIM_WRITE && span > 0 && planted(Fault::flipped_bit, device)) {
                static_cast<char *>(host_addresses[index])[span - 1] ^= 0x10;
            }
            const bool is_random_state = is_random && access.mode == ACLSIM_READ && span == 8;
            if (is_random_state && planted(Fault::frozen_random, device)) freeze(access);
        }
    }

    aclsimKernel kernel_;
};

class Copy : public Work {
public:
    Copy(void *to, const void *from, size_t size, const char *call_site)
        : Work("aclrtMemcpyAsync", call_site,
               {{{to, size}, ACLSIM_WRITE}, {{from, size}, ACLSIM_READ}}),
          size_(size) {}

    bool is_copy() const override { return true; }

    // The CPU's own writes are invisible to the runtime, but what they leave behind is not.
    void watch_pinned_source(const void *from) {
        const Region *region = memory().find(from);
        if (!region || region->device != on_host || region->freed) return;
        watched_ = {from, writes_in_stream_order(*region), digest(from)};
    }

protected:
    void run(void *const *host_addresses, int device, Lock &) override {
        if (watched_) check_source();
        std::memmove(host_addresses[0], host_addresses[1],
                     size_ - planted(Fault::short_async_copy, device));
    }

private:
    struct Watched {
        const void *source;
        uint64_t runtime_writes;
        size_t digest;
    };

    // A callback may have written the buffer too, in its turn.
    static uint64_t writes_in_stream_order(const Region &region) {
        return region.writes + scheduler().host_code_calls();
    }

    size_t digest(const void *host) const {
        const char *bytes = memory().find(host)->host_address(reinterpret_cast<uintptr_t>(host));
        return std::hash<std::string_view>()({bytes, size_});
    }

    void check_source() const {
        const Region &region = *memory().find(watched_->source);
        if (writes_in_stream_order(region) != watched_->runtime_writes ||
            digest(watched_->source) == watched_->digest)
            return;
        const std::string call = describe_call(name(), call_site());
        report_finding(
            "race", call,
            text("the host changed ", region.describe(),
                 " under a pending copy\n  first:  read by ", call,
                 "\n  second: write by the host\n  to mend it: synchronise the copy's "
                 "stream, or an event after the copy, before the buffer is written again"));
    }

    size_t size_;
    std::optional<Watched> watched_;
};

class Fill : public Work {
public:
    Fill(void *to, int value, size_t size, const char *call_site)
        : Work("aclrtMemsetAsync", call_site, {{{to, size}, ACLSIM_WRITE}}), value_(value) {}

protected:
    void run(void *const *host_addresses, int, Lock &) override {
        std::memset(host_addresses[0], value_, accesses[0].footprint.span());
    }

private:
    int value_;
};

void require_inside_storage(const aclsimKernel &kernel, const aclsimAccess &view,
                            const Footprint &footprint) {
    const auto limit = reinterpret_cast<uintptr_t>(view.limit);
    if (!limit || footprint.empty() || footprint.end() <= limit) return;
    const std::string call = describe_call(kernel.name, kernel.call_site);
    const std::string details =
        text(call, " uses a view that ends ", footprint.end() - limit, " bytes past its storage");
    report_finding("out of bounds", call, details);
    fail(ACL_ERROR_RT_PARAM_INVALID, "out of bounds: ", details);
}

}  // namespace

void Work::perform(Queue &queue, const Task &task, Lock &lock) {
    const Actor actor{queue.slot, queue.name, name_, call_site_, task.order};
    std::vector<void *> host_addresses(accesses.size());
    for (size_t index = 0; index < accesses.size(); ++index) {
        auto &[footprint, mode, frozen] = accesses[index];
        if (footprint.empty()) continue;
        Region &region = memory().holding(footprint, actor);
        host_addresses[index] =
            frozen.empty() ? region.host_address(footprint.begin()) : frozen.data();
        region.writes += mode == ACLSIM_WRITE;
        if (settings().check && mode != ACLSIM_MAP) {
            check_access(region, {actor, footprint, mode == ACLSIM_WRITE}, queue.clock);
        }
    }
    run(host_addresses.data(), queue.device, lock);
}

void Work::freeze(Access &access) {
    if (!access.frozen.empty() || access.footprint.empty()) return;
    const Region &region =
        memory().holding(access.footprint, host_actor("a planted fault", nullptr));
    const char *bytes = region.host_address(access.footprint.begin());
    access.frozen.assign(bytes, bytes + access.footprint.span());
}

std::shared_ptr<Work> make_kernel(const aclsimKernel &kernel) {
    const auto work = std::make_shared<Kernel>(kernel);
    work->accesses.reserve(kernel.access_count);
    for (size_t index = 0; index < kernel.access_count; ++index) {
        const aclsimAccess &view = kernel.accesses[index];
        work->accesses.push_back({Footprint(view), view.mode});
        // A card does not notice, as long as the view stays inside its allocation.
        if (settings().check) require_inside_storage(kernel, view, work->accesses.back().footprint);
    }
    return work;
}

std::shared_ptr<Work> make_copy(void *to, const void *from, size_t size, const char *call_site,
                                bool is_captured) {
    const auto copy = std::make_shared<Copy>(to, from, size, call_site);
    if (settings().check && !is_captured) copy->watch_pinned_source(from);
    return copy;
}

std::shared_ptr<Work> make_fill(void *to, int value, size_t size, const char *call_site) {
    return std::make_shared<Fill>(to, value, size, call_site);
}

ACL_API void aclsimMarkReleased(void *data) {
    __atomic_store_n(static_cast<int *>(data), 1, __ATOMIC_RELEASE);
}

}  // namespace aclsim
