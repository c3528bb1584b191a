#include "runtime/device/ordering.h"

#include <cstring>

#include "runtime/base/settings.h"
#include "runtime/card/card.h"
#include "runtime/device/memory.h"
#include "runtime/device/races.h"

namespace aclsim {
namespace {

struct MarkRecord : Action {
    std::shared_ptr<Mark> mark;

    const char *name() const override { return "aclrtRecordEvent"; }
    bool only_orders() const override { return true; }
    void perform(Queue &queue, const Task &, Lock &) override {
        mark->clock = queue.clock;
        mark->time = card_time(queue.device);
    }
};

struct MarkWait : Action {
    std::shared_ptr<Mark> mark;

    const char *name() const override { return "aclrtStreamWaitEvent"; }
    bool only_orders() const override { return true; }
    bool is_ready() const override { return !mark->outstanding(); }
    std::optional<Position> prerequisite() const override { return mark->outstanding(); }
    void perform(Queue &queue, const Task &, Lock &) override { queue.clock.join(mark->clock); }
};

// What the last writer of each word had seen.
std::map<const void *, Clock> &word_clocks() {
    static auto &clocks = *new std::map<const void *, Clock>;
    return clocks;
}

char *host_word(const void *word, const Actor &actor) {
    const Footprint footprint(word, sizeof(uint64_t));
    return memory().holding(footprint, actor).host_address(footprint.begin());
}

struct WordWrite : Action {
    const void *word;
    uint64_t value;

    const char *name() const override { return "aclrtValueWrite"; }
    const void *written_word() const override { return word; }
    void perform(Queue &queue, const Task &task, Lock &) override {
        std::memcpy(host_word(word, queue.actor_of(task)), &value, sizeof value);
        if (settings().check) word_clocks()[word] = queue.clock;
    }
};

struct WordWait : Action {
    const void *word;
    uint64_t value;
    int comparison;
    const char *site;

    const char *name() const override { return "an external event"; }
    const char *call_site() const override { return site; }
    const void *awaited_word() const override { return word; }

    bool is_ready() const override {
        const auto address = reinterpret_cast<uintptr_t>(word);
        const Region *region = memory().find(address);
        uint64_t current;
        if (!region || region->freed || !region->is_mapped(address, address + sizeof current)) {
            return true;  // so that it runs, and fails
        }
        if (planted(Fault::drop_external_wait, std::max(region->device, 0))) return true;
        std::memcpy(&current, region->host_address(address), sizeof current);
        switch (comparison) {
            case ACL_STREAM_WAIT_VALUE_GEQ: return current >= value;
            case ACL_STREAM_WAIT_VALUE_EQ: return current == value;
            case ACL_STREAM_WAIT_VALUE_AND: return (current & value) != 0;
            default: return ~(current | value) != 0;
        }
    }

    void perform(Queue &queue, const Task &task, Lock &) override {
        host_word(word, queue.actor_of(task));
        if (settings().check) queue.clock.join(word_clocks()[word]);
    }
};

struct HostFunction : Action {
    const char *call;
    std::function<void()> function;

    const char *name() const override { return call; }
    bool is_host_code() const override { return true; }
    void perform(Queue &queue, const Task &, Lock &lock) override {
        scheduler().host_has_seen(queue.clock);
        scheduler().unlocked(lock, function);
        if (settings().check) queue.clock.set(host_slot, scheduler().host_clock()[host_slot]);
    }
};

}  // namespace

std::optional<Position> Mark::outstanding() const {
    Position position{queue.lock(), count};
    if (!position.queue || position.is_reached()) return {};
    return position;
}

std::shared_ptr<Mark> issue_mark(Queue &queue) {
    const auto record = std::make_shared<MarkRecord>();
    record->mark =
        std::make_shared<Mark>(Mark{queue.weak_from_this(), queue.issued + 1, queue.device});
    scheduler().issue(queue, record);
    return record->mark;
}

void issue_wait(Queue &queue, std::shared_ptr<Mark> mark) {
    const auto wait = std::make_shared<MarkWait>();
    wait->mark = std::move(mark);
    scheduler().issue(queue, wait);
}

std::shared_ptr<Action> make_word_write(const void *word, uint64_t value) {
    host_word(word, host_actor("aclrtValueWrite", nullptr));
    const auto write = std::make_shared<WordWrite>();
    write->word = word;
    write->value = value;
    return write;
}

std::shared_ptr<Action> make_word_wait(const void *word, uint64_t value, int comparison,
                                       const char *call_site) {
    host_word(word, host_actor("aclrtValueWait", call_site));
    require(comparison >= ACL_STREAM_WAIT_VALUE_GEQ && comparison <= ACL_STREAM_WAIT_VALUE_NOR,
            ACL_ERROR_RT_PARAM_INVALID, "the comparison is unknown");
    const auto wait = std::make_shared<WordWait>();
    wait->word = word;
    wait->value = value;
    wait->comparison = comparison;
    wait->site = call_site;
    return wait;
}

std::shared_ptr<Action> make_host_function(const char *name, std::function<void()> function) {
    const auto action = std::make_shared<HostFunction>();
    action->call = name;
    action->function = std::move(function);
    return action;
}

}  // namespace aclsim
