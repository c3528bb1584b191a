#include "runtime/device/work.h"

#include <cstring>
#include <string_view>
#include <utility>

#include "runtime/base/findings.h"
#include "runtime/base/settings.h"
#include "runtime/device/pinned_guard.h"
#include "runtime/device/races.h"
#include "runtime/values/values.h"

namespace aclsim {
namespace {

bool mentions(std::string_view text, std::initializer_list<const char *> words) {
    return std::any_of(words.begin(), words.end(),
                       [&](auto word) { return text.find(word) != text.npos; });
}

// The queue whose first task is the kernel that this thread is running.
thread_local Queue *running_queue = nullptr;

Actor actor_on(const Queue &queue) { return queue.actor_of(queue.pending.front()); }

// For a call from a kernel's `run`, in which the runtime may be locked or not.
template <typename Body>
void from_kernel(const char *call, Body &&body) {
    Lock lock(runtime_mutex(), std::defer_lock);
    if (!RuntimeMutex::is_held_by_this_thread()) lock.lock();
    try {
        require(running_queue, ACL_ERROR_RT_PARAM_INVALID, "no kernel is running in this thread");
        body(*running_queue);
    } catch (const Failure &failure) {
        record_failure(call, failure);
    }
}

class Kernel : public Work {
public:
    explicit Kernel(const aclsimKernel &kernel)
        : Work(intern(kernel.name), kernel.call_site, {}), kernel_(kernel) {}
    ~Kernel() override {
        if (kernel_.release) kernel_.release(kernel_.data);
    }
    bool is_host_code() const override { return kernel_.is_host_code; }
    size_t kernel_count() const override { return std::max<size_t>(kernel_.kernel_count, 1); }

protected:
    void run(void *const *host_addresses, Queue &queue, Lock &lock) override {
        const bool needs_tracking = !kernel_.tracks_values && settings().shapes_only;
        const aclsimValues inputs = needs_tracking ? prepare_inputs() : ACLSIM_VALUES_REAL;
        const char *error = nullptr;
        const auto call = [&] {
            Queue *outer = std::exchange(running_queue, &queue);
            error = kernel_.run(kernel_.data, host_addresses);
            running_queue = outer;
        };
        if (is_host_code()) {
            scheduler().unlocked(lock, call);
        } else {
            call();
        }
        if (needs_tracking) mark_outputs(computed_from(inputs), queue);
        if (error) {
            report({"kernel failure",
                    text(describe_call(name(), call_site()), ": ", error),
                    {actor_on(queue).as_party("launch")},
                    ""});
            fail(ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, error);
        }
        if (settings().fault != Fault::none) plant_faults(host_addresses, queue.device);
    }

private:
    // Nothing is known of such a kernel, so it may also read what it writes.
    aclsimValues prepare_inputs() const {
        aclsimValues worst = ACLSIM_VALUES_ZERO;
        for (const Access &access : accesses) {
            worst = std::max(worst, values_of(access.footprint));
            prepare_values(access.footprint);
        }
        return worst;
    }

    void mark_outputs(aclsimValues values, const Queue &queue) const {
        for (const Access &access : accesses) {
            if (access.mode != ACLSIM_READ) set_values(access.footprint, values, actor_on(queue));
        }
    }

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
    Copy(void *to, const void *from, size_t size, const char *call_site, bool holds_floats)
        : Work("aclrtMemcpyAsync", call_site,
               {{{to, size}, ACLSIM_WRITE}, {{from, size}, ACLSIM_READ}}),
          holds_floats_(holds_floats) {}
    Copy(const Copy &other) : Work(other), holds_floats_(other.holds_floats_) {}

    bool is_copy() const override { return true; }

    std::shared_ptr<Action> instance_for(Queue &) override {
        if (!settings().check) return nullptr;
        for (const Access &access : accesses) {
            Region *region = memory().find(access.footprint.begin());
            if (!region || region->device != on_host || region->freed) continue;
            const auto instance = std::make_shared<Copy>(*this);
            instance->watch(*region, access);
            return instance;
        }
        return nullptr;
    }

protected:
    void run(void *const *host_addresses, Queue &queue, Lock &) override {
        if (source_at_issue_) check_source(queue);
        if (guard_) {
            PinnedGuard::keep_until_seen(std::move(guard_), queue.slot, queue.clock[queue.slot]);
        }
        if (settings().shapes_only) {
            return copy_values(accesses[0].footprint, accesses[1].footprint, holds_floats_,
                               actor_on(queue));
        }
        uint64_t size = accesses[0].footprint.span();
        if (planted(Fault::short_async_copy, queue.device)) --size;
        if (planted(Fault::long_copy_truncated, queue.device)) {
            size = std::min<uint64_t>(size, 64 << 20);
        }
        std::memmove(host_addresses[0], host_addresses[1], size);
        if (settings().fault == Fault::hccl_bad_link && is_bad_link(card_of(1), card_of(0))) {
            static_cast<char *>(host_addresses[0])[size - 1] ^= 0x10;
        }
    }

private:
    struct Snapshot {
        uint64_t writes_in_stream_order;
        size_t digest;
    };

    int card_of(size_t access) const {
        const int device = memory().find(accesses[access].footprint.begin())->device;
        return device == on_host ? on_host : visible_cards().at(device);
    }

    // Registered memory is the program's own, and cannot be protected. A write by the CPU then
    // shows only in what it leaves behind.
    void watch(Region &region, const Access &access) {
        const bool card_writes = access.mode == ACLSIM_WRITE;
        if (region.pending_copies) {
            guard_ = std::make_unique<PinnedGuard>(region, access.footprint, card_writes);
        } else if (!card_writes) {
            source_at_issue_ = snapshot_of_source();
        }
    }

    Snapshot snapshot_of_source() const {
        const Footprint &source = accesses[1].footprint;
        const Region &region = *memory().find(source.begin());
        const std::string_view bytes(region.host_address(source.begin()), source.span());
        // A callback may have written the buffer too, in its turn.
        return {region.writes + scheduler().host_code_calls(),
                std::hash<std::string_view>()(bytes)};
    }

    void check_source(const Queue &queue) const {
        const Snapshot now = snapshot_of_source();
        if (now.writes_in_stream_order != source_at_issue_->writes_in_stream_order) return;
        if (now.digest == source_at_issue_->digest) return;
        const Region &region = *memory().find(accesses[1].footprint.begin());
        report(
            {"race",
             text("the host changed ", region.describe(), " under a pending copy"),
             {actor_on(queue).as_party("read"), host_actor("the CPU", nullptr).as_party("write")},
             "synchronise the copy's stream, or an event after the copy, before the buffer is "
             "written again"});
    }

    const bool holds_floats_;
    std::unique_ptr<PinnedGuard> guard_;
    std::optional<Snapshot> source_at_issue_;
};

class Fill : public Work {
public:
    Fill(void *to, int value, size_t size, const char *call_site)
        : Work("aclrtMemsetAsync", call_site, {{{to, size}, ACLSIM_WRITE}}), value_(value) {}

protected:
    void run(void *const *host_addresses, Queue &queue, Lock &) override {
        if (settings().shapes_only)
            return fill_values(accesses[0].footprint, value_, actor_on(queue));
        std::memset(host_addresses[0], value_, accesses[0].footprint.span());
    }

private:
    int value_;
};

void check_inside_storage(const aclsimKernel &kernel, const aclsimAccess &view,
                          const Footprint &footprint) {
    const auto limit = reinterpret_cast<uintptr_t>(view.limit);
    if (!limit || footprint.empty() || footprint.end() <= limit) return;
    const std::string call = describe_call(kernel.name, kernel.call_site);
    report(
        {"out of bounds",
         text(call, " uses a view that ends ", footprint.end() - limit, " bytes past its storage"),
         {host_actor(kernel.name, kernel.call_site).as_party("launch")},
         ""});
}

}  // namespace

void Work::perform(Queue &queue, const Task &task, Lock &lock) {
    const Actor actor = queue.actor_of(task);
    // Most work has few accesses, and an allocation would show in the cost of a small kernel.
    void *few[8] = {};
    std::vector<void *> many(accesses.size() > std::size(few) ? accesses.size() : 0);
    void **const host_addresses = many.empty() ? few : many.data();
    for (size_t index = 0; index < accesses.size(); ++index) {
        Access &access = accesses[index];
        if (access.footprint.empty()) continue;
        char *in_memory = reach(access, actor, queue);
        host_addresses[index] = access.frozen.empty() ? in_memory : access.frozen.data();
    }
    run(host_addresses, queue, lock);
    after_work(*this, host_addresses, queue.device);
}

char *Work::reach(const Access &access, const Actor &actor, const Queue &queue) {
    const Footprint &footprint = access.footprint;
    Region &region = memory().holding(footprint, actor);
    if (access.mode == ACLSIM_WRITE) ++region.writes;
    if (settings().check && access.mode != ACLSIM_MAP) {
        check_access(region, {actor, footprint, access.mode == ACLSIM_WRITE}, queue.clock);
    }
    if (settings().fault != Fault::none && planted(Fault::far_offset_wraps, queue.device)) {
        return region.host + static_cast<uint32_t>(footprint.begin() - region.begin);
    }
    return region.host_address(footprint.begin());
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
    work->product = product_of(kernel);
    work->accesses.reserve(kernel.access_count);
    for (size_t index = 0; index < kernel.access_count; ++index) {
        const aclsimAccess &view = kernel.accesses[index];
        work->accesses.push_back({Footprint(view), view.mode});
        // A card does not notice, as long as the view stays inside its allocation.
        if (settings().check) check_inside_storage(kernel, view, work->accesses.back().footprint);
    }
    return work;
}

std::shared_ptr<Work> make_copy(void *to, const void *from, size_t size, const char *call_site,
                                bool holds_floats) {
    return std::make_shared<Copy>(to, from, size, call_site, holds_floats);
}

std::shared_ptr<Work> make_fill(void *to, int value, size_t size, const char *call_site) {
    return std::make_shared<Fill>(to, value, size, call_site);
}

ACL_API void *aclsimAccessNow(const aclsimAccess *view) {
    void *host_address = nullptr;
    from_kernel(__func__, [&](const Queue &queue) {
        const Access access{Footprint(*view), view->mode};
        require(!access.footprint.empty(), ACL_ERROR_RT_PARAM_INVALID, "the view is empty");
        host_address = Work::reach(access, actor_on(queue), queue);
    });
    return host_address;
}

ACL_API aclsimValues aclsimValuesOf(const aclsimAccess *view) {
    aclsimValues values = ACLSIM_VALUES_ABSENT;
    from_kernel(__func__, [&](const Queue &) { values = values_of(Footprint(*view)); });
    return values;
}

ACL_API void aclsimPrepareValues(const aclsimAccess *view) {
    from_kernel(__func__, [&](const Queue &) { prepare_values(Footprint(*view)); });
}

ACL_API void aclsimSetValues(const aclsimAccess *view, aclsimValues values) {
    from_kernel(__func__,
                [&](const Queue &queue) { set_values(Footprint(*view), values, actor_on(queue)); });
}

ACL_API void aclsimDoubtValues(const aclsimAccess *view, aclsimValues values) {
    from_kernel(__func__, [&](const Queue &queue) {
        doubt_values(Footprint(*view), values, actor_on(queue));
    });
}

ACL_API void aclsimMarkReleased(void *data) {
    __atomic_store_n(static_cast<int *>(data), 1, __ATOMIC_RELEASE);
}

}  // namespace aclsim
