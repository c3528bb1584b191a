// A communicator: its ranks' processes, and a channel in shared memory from each rank to each.
#pragma once

#include "runtime/device/scheduler.h"
#include "runtime/device/share.h"
#include "runtime/hccl/abi.h"
#include "runtime/hccl/topology.h"
#include "shapes_only.h"

namespace aclsim {

// What one end of a channel is about to transfer. The other end must agree in all of it.
struct Message {
    char operation[24];
    int32_t type, reduction, root;
    uint64_t count;  // the call's, where all ranks must give the same; otherwise this transfer's
    uint64_t bytes;
    aclsimValues values = ACLSIM_VALUES_REAL;  // the sender's. Absent ones do not travel
};

struct Channel {
    static constexpr uint64_t ring_bytes = 512 << 10;
    // Each transfer is padded to this, so that no element is split by the end of the ring.
    static constexpr uint64_t granule = 64;

    struct alignas(64) End {
        // An end is never more than one message ahead of the other's reading, so two suffice.
        std::atomic<uint64_t> posted;
        Message messages[2];
        std::atomic<uint64_t> bytes_moved;
    };

    End sender, receiver;
    alignas(64) char ring[ring_bytes];
};

class Communicator : public SharedWithPeers {
public:
    static constexpr uint32_t most_ranks = 128;

    // Prepares a meeting place, which the root info names. The ranks may belong to any jobs.
    static void write_root_info(char *root_info);
    Communicator(const char *root_info, uint32_t size, uint32_t rank, int device, std::string name);
    // Waits until every rank has joined, and takes `memory_bytes` of the card.
    void connect(uint64_t memory_bytes, Lock &lock);
    void leave();

    Channel &channel(uint32_t from, uint32_t to) const;
    const std::shared_ptr<Process> &process_of(uint32_t peer) const { return processes_[peer]; }
    int card_of(uint32_t peer) const;
    bool spans_nodes() const;
    void require_link_to(uint32_t peer) const;
    // Why that rank will never take part again, if that is so.
    std::optional<std::string> absence_of(uint32_t peer) const;

    // After one rank fails, no operation of any rank succeeds.
    void abort(const std::string &reason);
    std::optional<std::string> failure() const;

    // Operations run in the order of their issue. Returns the one before this, if any.
    std::optional<Position> append(Position operation);
    std::vector<Position> unfinished();
    std::optional<Position> needed_by_peers() override;

    const uint32_t size, rank;
    const int device;
    std::string name;
    bool is_in_operation = false;

private:
    struct Shared;
    bool has_everyone();
    // A job of the simulator is a node.
    bool is_on_this_node(uint32_t peer) const;
    void join_cards();

    std::string file_name_;
    std::shared_ptr<SharedFile> file_;
    Shared *shared_;
    Processes processes_;
    std::optional<CardPort> port_;
    std::optional<MemoryShare> memory_;
    std::deque<Position> operations_;
};

// A limit in seconds from one of HCCL's variables. Zero means none.
Deadline deadline_from(const char *variable, int otherwise);

}  // namespace aclsim
