// One rank's part of a collective, or of a batch of sends and receives, as a task.
//
// It is a list of transfers, and never blocks: each time that it is performed it moves what it can.
// No transfer starts before both of its ends have come to it, however short it is.
#pragma once

#include "runtime/device/work.h"
#include "runtime/hccl/communicator.h"

namespace aclsim {

class Operation : public Work {
public:
    enum class Direction { send, receive, receive_and_reduce };

    Operation(const char *name, const char *call_site, std::shared_ptr<Communicator> communicator);

    // The rank's own share, which is copied first.
    void copy(const void *to, const void *from, uint64_t bytes);
    void transfer(Direction direction, uint32_t peer, const void *address, const Message &message);
    // Later transfers wait for all earlier ones.
    void next_phase() { ++phases_; }
    // Takes over the other's transfers, as HcclGroupEnd does.
    void merge(const Operation &other);

    std::shared_ptr<Action> instance_for(Queue &queue) override;
    bool is_ready() const override;
    bool is_finished() const override { return first_unfinished_ == transfers_.size(); }
    void abandon(const std::string &reason) override;
    std::optional<Position> prerequisite() const override;
    Processes awaited_processes() const override;
    std::string describe_wait() const override;
    bool is_collective() const override { return true; }

    const std::shared_ptr<Communicator> communicator;
    // Under --shapes-only a call that a card refuses goes on, and gives no result.
    bool is_refused = false;

protected:
    void run(void *const *host_addresses, Queue &queue, Lock &lock) override;

private:
    struct Transfer {
        Direction direction;
        uint32_t peer;
        size_t access;
        Message message;
        int phase;
        uint64_t number = 0;  // in its channel, once it has been posted
        bool is_matched = false;
        uint64_t bytes_moved = 0;

        bool sends() const { return direction == Direction::send; }
        uint64_t padded_bytes() const;
        bool is_done() const { return is_matched && bytes_moved == padded_bytes(); }
    };
    using Time = std::chrono::steady_clock;

    Channel &channel_of(const Transfer &transfer) const;
    uint64_t peers_progress() const;
    std::set<uint32_t> awaited_ranks() const;
    bool step(void *const *host_addresses, const Queue &queue);
    bool match(Transfer &transfer, const Queue &queue);
    // For --shapes-only.
    aclsimValues values_to_send(const Transfer &transfer) const;
    void expect_values(Transfer &transfer, aclsimValues values, const Queue &queue);
    bool move_bytes(Transfer &transfer, char *buffer);
    void deliver(const Transfer &transfer, char *to, const char *from, uint64_t bytes) const;
    std::optional<std::string> reason_to_give_up() const;

    std::vector<std::pair<size_t, size_t>> copies_;
    std::vector<Transfer> transfers_;
    int phases_ = 0;

    std::optional<Position> previous_;
    bool has_started_ = false;
    size_t first_unfinished_ = 0;
    uint64_t progress_seen_ = 0;
    Time::time_point next_health_check_;
    Deadline deadline_;
};

}  // namespace aclsim
