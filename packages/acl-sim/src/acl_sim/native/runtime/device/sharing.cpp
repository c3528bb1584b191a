#include "runtime/device/sharing.h"

#include <utility>

#include "runtime/base/settings.h"

namespace aclsim {
namespace {

// A handle holds a process's address, a place in one of its tables, and a serial for that place.
// They take 22 and 16, 16, and 10 bits.
constexpr uint32_t serials = 1 << 10;

uint64_t make_handle(const Process &owner, size_t index, uint32_t serial) {
    return uint64_t(owner.address.pid) << 42 | uint64_t(owner.address.descriptor) << 26 |
           index << 10 | serial;
}

struct HandleParts {
    std::shared_ptr<Process> owner;
    size_t index;
    uint32_t serial;
};

HandleParts read_handle(uint64_t handle) {
    const auto owner = Process::at({int32_t(handle >> 42), int32_t(handle >> 26 & 0xffff)});
    require(owner != nullptr, ACL_ERROR_RT_PARAM_INVALID,
            "the handle is not valid, or the process that exported it has ended");
    return {owner, handle >> 10 & 0xffff, uint32_t(handle % serials)};
}

template <typename Entry, size_t count, typename IsFree>
size_t free_entry(Entry (&table)[count], IsFree is_free, const char *things) {
    const size_t index = std::find_if(table, table + count, is_free) - table;
    if (index == count) {
        fail(ACL_ERROR_RT_INTERNAL_ERROR, "a process can share at most ", count, " ", things);
    }
    return index;
}

}  // namespace

Export::Export(std::shared_ptr<SharedFile> shared, uint64_t offset, uint64_t size, int device)
    : file(std::move(shared)) {
    static uint32_t exports = 0;
    auto &table = Process::self()->presence.exported_memory;
    const size_t index = free_entry(table, [](auto &each) { return each.serial == 0; }, "blocks");
    entry = &table[index];
    entry->descriptor = file->descriptor;
    entry->card = visible_cards().at(device);
    entry->offset = offset;
    entry->size = size;
    entry->serial = 1 + exports++ % (serials - 1);
    handle = make_handle(*Process::self(), index, entry->serial);
}

Export::~Export() { entry->serial = 0; }

std::shared_ptr<PhysicalMemory> import_memory(uint64_t handle, std::optional<int> device) {
    const auto [owner, index, serial] = read_handle(handle);
    const ExportedMemory &entry = owner->presence.exported_memory[index];
    const auto file = SharedFile::open({owner->address.pid, entry.descriptor}, memory_file_name);
    require(file && entry.serial == serial, ACL_ERROR_RT_PARAM_INVALID,
            "the process that exported the memory has freed it");
    const auto &cards = visible_cards();
    const size_t home = std::find(cards.begin(), cards.end(), entry.card) - cards.begin();
    return std::make_shared<PhysicalMemory>(device.value_or(home < cards.size() ? home : 0),
                                            entry.size, file, entry.offset);
}

class SharedEvent::Completion : public Action {
public:
    Completion(std::shared_ptr<SharedEvent> event, uint64_t record)
        : event_(std::move(event)), record_(record) {}

    const char *name() const override { return "aclrtRecordEvent"; }
    void perform(Queue &, const Task &, Lock &) override { abandon(""); }
    void abandon(const std::string &) override {
        auto &completed = event_->state_.completed;
        uint64_t before = completed;
        while (before < record_ && !completed.compare_exchange_weak(before, record_)) {
        }
        event_->pending_records_.erase(record_);
    }

private:
    std::shared_ptr<SharedEvent> event_;
    uint64_t record_;
};

class SharedEvent::Wait : public Action {
public:
    explicit Wait(std::shared_ptr<SharedEvent> event)
        : event_(std::move(event)), record_(event_->last_record()), recorder_(event_->recorder()) {}

    const char *name() const override { return "an event of another process"; }
    bool is_ready() const override {
        try {
            return event_->has_reached(record_);
        } catch (const Failure &) {
            return true;  // so that it runs, and fails
        }
    }
    void perform(Queue &, const Task &, Lock &) override { event_->has_reached(record_); }
    Processes awaited_processes() const override {
        return recorder_ ? Processes{recorder_} : Processes{};
    }

private:
    std::shared_ptr<SharedEvent> event_;
    uint64_t record_;
    std::shared_ptr<Process> recorder_;
};

std::shared_ptr<SharedEvent> SharedEvent::create() {
    auto &table = Process::self()->presence.exported_events;
    const size_t index = free_entry(table, [](auto &each) { return each.holders == 0; }, "events");
    table[index].recorded = table[index].completed = table[index].wanted = 0;
    return std::make_shared<SharedEvent>(Process::self(), index);
}

std::shared_ptr<SharedEvent> SharedEvent::open(uint64_t handle) {
    const auto [owner, index, serial] = read_handle(handle);
    const auto &table = owner->presence.exported_events;
    require(index < std::size(table) && table[index].holders > 0, ACL_ERROR_RT_PARAM_INVALID,
            "the event has been destroyed");
    return std::make_shared<SharedEvent>(owner, index);
}

SharedEvent::SharedEvent(std::shared_ptr<Process> owner, size_t index)
    : owner_(std::move(owner)), state_(owner_->presence.exported_events[index]) {
    ++state_.holders;
}

SharedEvent::~SharedEvent() { --state_.holders; }

uint64_t SharedEvent::handle() const {
    return make_handle(*owner_, &state_ - owner_->presence.exported_events, 0);
}

void SharedEvent::record(Queue &queue) {
    if (!std::exchange(is_served_, true)) scheduler().share_with_peers(shared_from_this());
    state_.recorder = Process::self()->address;
    own_record_ = ++state_.recorded;
    scheduler().issue(queue, std::make_shared<Completion>(shared_from_this(), own_record_));
    pending_records_.emplace(own_record_, queue.end());
}

void SharedEvent::adopt(const std::shared_ptr<Mark> &mark) {
    if (!mark || !mark->outstanding()) return;
    // Later work on the mark's own stream must not come before the record.
    const auto aside = std::make_shared<Queue>(mark->device, false);
    issue_wait(*aside, mark);
    record(*aside);
    scheduler().close_when_idle(*aside);
}

bool SharedEvent::has_reached(uint64_t record) {
    if (state_.completed >= record) return true;
    uint64_t wanted = state_.wanted;
    while (wanted < record && !state_.wanted.compare_exchange_weak(wanted, record)) {
    }
    const auto process = recorder();
    if (process) process->summon();
    require(process || state_.completed >= record, ACL_ERROR_RT_INTERNAL_ERROR,
            "the process that recorded the event ended before its work did");
    return state_.completed >= record;
}

std::shared_ptr<Action> SharedEvent::make_wait() {
    return std::make_shared<Wait>(shared_from_this());
}

std::optional<Position> SharedEvent::needed_by_peers() {
    if (pending_records_.empty() || pending_records_.begin()->first > state_.wanted) return {};
    return pending_records_.begin()->second;
}

}  // namespace aclsim
