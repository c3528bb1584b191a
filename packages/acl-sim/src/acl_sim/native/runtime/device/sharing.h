// Device memory and events that are passed between processes.
#pragma once

#include "runtime/device/memory.h"
#include "runtime/device/ordering.h"

namespace aclsim {

// An entry in this process's table of exported memory, for as long as this lives.
struct Export {
    Export(std::shared_ptr<SharedFile> file, uint64_t offset, uint64_t size, int device);
    Export(const Export &) = delete;
    ~Export();

    std::shared_ptr<SharedFile> file;
    ExportedMemory *entry;
    uint64_t handle;  // names it in any process
};

// On `device`, or else on the card that it was allocated on.
std::shared_ptr<PhysicalMemory> import_memory(uint64_t handle, std::optional<int> device);

// The part of an interprocess event that all its holders see.
class SharedEvent : public SharedWithPeers, public std::enable_shared_from_this<SharedEvent> {
public:
    static std::shared_ptr<SharedEvent> create();
    static std::shared_ptr<SharedEvent> open(uint64_t handle);

    SharedEvent(std::shared_ptr<Process> owner, size_t index);
    SharedEvent(const SharedEvent &) = delete;
    ~SharedEvent() override;

    uint64_t handle() const;
    // Others see the event as recorded at the present end of the queue.
    void record(Queue &queue);
    // Makes the record that `mark` stands for, from before the event was shared, visible too.
    void adopt(const std::shared_ptr<Mark> &mark);
    bool was_last_recorded_here() const { return state_.recorded == own_record_; }
    uint64_t last_record() const { return state_.recorded; }
    // Asks its recorder to get there. Fails if that process has ended.
    bool has_reached(uint64_t record);
    std::shared_ptr<Action> make_wait();

    std::optional<Position> needed_by_peers() override;

private:
    class Completion;
    class Wait;

    std::shared_ptr<Process> recorder() const { return Process::at(state_.recorder); }

    std::shared_ptr<Process> owner_;
    ExportedEvent &state_;
    uint64_t own_record_ = 0;
    std::map<uint64_t, Position> pending_records_;
    bool is_served_ = false;
};

}  // namespace aclsim
