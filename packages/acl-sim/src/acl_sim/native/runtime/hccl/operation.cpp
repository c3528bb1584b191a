#include "runtime/hccl/operation.h"

#include <cstring>

#include "runtime/base/settings.h"
#include "runtime/hccl/elements.h"
#include "runtime/values/values.h"

namespace aclsim {
namespace {

constexpr int default_execution_seconds = 1836;
constexpr std::chrono::milliseconds health_check_interval{50};
// The receiver can start on one slice while the sender writes the next.
constexpr uint64_t slice_bytes = Channel::ring_bytes / 4;

bool agree(const Message &one, const Message &other) {
    return std::strcmp(one.operation, other.operation) == 0 && one.type == other.type &&
           one.reduction == other.reduction && one.root == other.root && one.count == other.count &&
           one.bytes == other.bytes;
}

std::string describe_message(const Message &message) {
    std::string words =
        text(message.operation, " of ", message.count, " ", element_type(message.type).name);
    if (message.reduction != HCCL_REDUCE_RESERVED) {
        words += text(", op ", reduction_name(message.reduction));
    }
    return message.root < 0 ? words : text(words, ", root ", message.root);
}

std::string describe_ranks(const std::set<uint32_t> &ranks) {
    std::string numbers;
    for (const uint32_t rank : ranks) numbers += text(numbers.empty() ? "" : ", ", rank);
    return (ranks.size() == 1 ? "rank " : "ranks ") + numbers;
}

}  // namespace

uint64_t Operation::Transfer::padded_bytes() const {
    return (message.bytes + Channel::granule - 1) / Channel::granule * Channel::granule;
}

Operation::Operation(const char *name, const char *call_site,
                     std::shared_ptr<Communicator> communicator)
    : Work(name, call_site, {}), communicator(std::move(communicator)) {}

void Operation::copy(const void *to, const void *from, uint64_t bytes) {
    if (to == from || bytes == 0) return;
    copies_.emplace_back(accesses.size(), accesses.size() + 1);
    accesses.push_back({{to, bytes}, ACLSIM_WRITE});
    accesses.push_back({{from, bytes}, ACLSIM_READ});
}

void Operation::transfer(Direction direction, uint32_t peer, const void *address,
                         const Message &message) {
    const bool goes_first = phases_ == 0 && direction == Direction::receive &&
                            planted(Fault::hccl_batch_reversed, communicator->device);
    transfers_.insert(goes_first ? transfers_.begin() : transfers_.end(),
                      {direction, peer, accesses.size(), message, phases_});
    const auto mode = direction == Direction::send ? ACLSIM_READ : ACLSIM_WRITE;
    accesses.push_back({{address, message.bytes}, mode});
}

void Operation::merge(const Operation &other) {
    for (const Transfer &each : other.transfers_) {
        const uintptr_t address = other.accesses[each.access].footprint.begin();
        transfer(each.direction, each.peer, reinterpret_cast<void *>(address), each.message);
    }
}

std::shared_ptr<Action> Operation::instance_for(Queue &queue) {
    const auto instance = std::make_shared<Operation>(*this);
    instance->previous_ = communicator->append({queue.shared_from_this(), queue.issued + 1});
    return instance;
}

std::optional<Position> Operation::prerequisite() const {
    if (!previous_ || previous_->is_reached()) return {};
    return previous_;
}

Channel &Operation::channel_of(const Transfer &transfer) const {
    const uint32_t rank = communicator->rank;
    return transfer.sends() ? communicator->channel(rank, transfer.peer)
                            : communicator->channel(transfer.peer, rank);
}

// It grows whenever a peer does anything that this operation could be waiting for.
uint64_t Operation::peers_progress() const {
    uint64_t total = 0;
    for (const Transfer &each : transfers_) {
        const Channel::End &far =
            each.sends() ? channel_of(each).receiver : channel_of(each).sender;
        total += far.posted + far.bytes_moved;
    }
    return total;
}

bool Operation::is_ready() const {
    if (!has_started_) return !prerequisite();
    return peers_progress() != progress_seen_ || Time::now() >= next_health_check_;
}

// Those that have not arrived, or else those whose data is outstanding.
std::set<uint32_t> Operation::awaited_ranks() const {
    std::set<uint32_t> absent, unfinished;
    for (const Transfer &each : transfers_) {
        if (each.number == 0 || each.is_done()) continue;
        (each.is_matched ? unfinished : absent).insert(each.peer);
    }
    return absent.empty() ? unfinished : absent;
}

Processes Operation::awaited_processes() const {
    Processes processes;
    for (const Transfer &each : transfers_) {
        const auto &process = communicator->process_of(each.peer);
        if (each.number != 0 && !each.is_done() && process) processes.push_back(process);
    }
    return processes;
}

std::string Operation::describe_wait() const {
    const Transfer &first = transfers_[first_unfinished_];
    return text("rank ", communicator->rank, " of ", communicator->size, " waits for ",
                describe_ranks(awaited_ranks()), " in ", describe_message(first.message),
                ", issued");
}

void Operation::abandon(const std::string &reason) {
    if (has_started_) communicator->is_in_operation = false;
    communicator->abort(reason);
}

std::optional<std::string> Operation::reason_to_give_up() const {
    if (const auto reason = communicator->failure()) return reason;
    if (const auto own = communicator->absence_of(communicator->rank)) return own;
    for (const Transfer &each : transfers_) {
        if (each.is_done()) continue;
        if (const auto absence = communicator->absence_of(each.peer)) return absence;
    }
    if (!deadline_ || Time::now() < *deadline_) return {};
    return describe_ranks(awaited_ranks()) + " did not arrive within HCCL_EXEC_TIMEOUT";
}

void Operation::run(void *const *host_addresses, Queue &queue, Lock &) {
    if (!has_started_) {
        if (const auto reason = communicator->failure()) fail(HCCL_E_REMOTE, *reason);
        has_started_ = communicator->is_in_operation = true;
        deadline_ = deadline_from("HCCL_EXEC_TIMEOUT", default_execution_seconds);
        next_health_check_ = Time::now() + health_check_interval;
        for (const auto &[to, from] : copies_) {
            if (settings().shapes_only) {
                copy_values(accesses[to].footprint, accesses[from].footprint, false,
                            queue.actor_of(queue.pending.front()));
            } else {
                std::memmove(host_addresses[to], host_addresses[from],
                             accesses[to].footprint.span());
            }
        }
    }
    // Asked before the step: a peer may have left just after doing its whole part.
    std::optional<std::string> reason;
    if (Time::now() >= next_health_check_) {
        reason = reason_to_give_up();
        next_health_check_ = Time::now() + health_check_interval;
    }
    progress_seen_ = peers_progress();
    bool has_progressed = false;
    while (!is_finished() && step(host_addresses, queue)) has_progressed = true;
    if (is_finished()) {
        communicator->is_in_operation = false;
    } else if (reason && !has_progressed) {
        fail(HCCL_E_REMOTE, *reason);
    }
}

// A channel takes one transfer at a time, and reductions go in a fixed order.
bool Operation::step(void *const *host_addresses, const Queue &queue) {
    bool has_progressed = false, reduction_is_due = true;
    std::vector<const Channel *> busy;
    const int phase = transfers_[first_unfinished_].phase;
    for (size_t index = first_unfinished_; index < transfers_.size(); ++index) {
        Transfer &each = transfers_[index];
        const Channel *channel = &channel_of(each);
        if (each.phase != phase) break;
        if (each.is_done() || std::count(busy.begin(), busy.end(), channel)) continue;
        const bool reduces = each.direction == Direction::receive_and_reduce;
        bool has_changed = match(each, queue);
        if (each.is_matched && !each.is_done() && (reduction_is_due || !reduces)) {
            has_changed |= move_bytes(each, static_cast<char *>(host_addresses[each.access]));
        }
        const auto &peer = communicator->process_of(each.peer);
        if (has_changed && peer) peer->notify();
        has_progressed |= has_changed;
        if (each.is_done()) continue;
        busy.push_back(channel);
        if (reduces) reduction_is_due = false;
    }
    while (!is_finished() && transfers_[first_unfinished_].is_done()) ++first_unfinished_;
    return has_progressed;
}

// Posts this end's message, and compares the other's. Says whether either happened just now.
bool Operation::match(Transfer &transfer, const Queue &queue) {
    if (transfer.is_matched) return false;
    Channel &channel = channel_of(transfer);
    Channel::End &near = transfer.sends() ? channel.sender : channel.receiver;
    const Channel::End &far = transfer.sends() ? channel.receiver : channel.sender;
    const bool is_new = transfer.number == 0;
    if (is_new) {
        if (settings().shapes_only && transfer.sends())
            transfer.message.values = values_to_send(transfer);
        transfer.number = near.posted + 1;
        near.messages[transfer.number % 2] = transfer.message;
        near.posted = transfer.number;
    }
    if (far.posted < transfer.number) return is_new;
    const Message &theirs = far.messages[transfer.number % 2];
    if (!agree(transfer.message, theirs)) {
        const std::string summary =
            text("rank ", communicator->rank, " is at ", describe_message(transfer.message),
                 ", but rank ", transfer.peer, " is at ", describe_message(theirs));
        report({"collective mismatch",
                summary,
                {queue.actor_of(queue.pending.front()).as_party("issued")},
                "issue the same collectives in the same order on every rank, with equal sizes and "
                "types"});
        fail(HCCL_E_PARA, "the ranks disagree: ", summary);
    }
    transfer.is_matched = true;
    expect_values(transfer, transfer.sends() ? transfer.message.values : theirs.values, queue);
    return true;
}

aclsimValues Operation::values_to_send(const Transfer &transfer) const {
    const Footprint &sent = accesses[transfer.access].footprint;
    const aclsimValues values = values_of(sent);
    const bool is_bulk = values == ACLSIM_VALUES_ABSENT || holds_floats(transfer.message.type);
    const uint64_t most = is_bulk ? ACLSIM_SMALL_FLOAT_BYTES : ACLSIM_SMALL_INTEGER_BYTES;
    if (is_refused || sent.span() > most) return ACLSIM_VALUES_ABSENT;
    prepare_values(sent);
    return computed_from(values);
}

void Operation::expect_values(Transfer &transfer, aclsimValues values, const Queue &queue) {
    if (!settings().shapes_only) {
        return require(values == ACLSIM_VALUES_REAL, HCCL_E_PARA,
                       "a rank under --shapes-only sent values that were not computed");
    }
    if (values == ACLSIM_VALUES_ABSENT) transfer.bytes_moved = transfer.padded_bytes();
    if (transfer.sends()) return;
    const Footprint &target = accesses[transfer.access].footprint;
    if (transfer.direction == Direction::receive_and_reduce) {
        const aclsimValues own = values_of(target);
        const bool is_small = target.span() <= ACLSIM_SMALL_FLOAT_BYTES;
        if (values != ACLSIM_VALUES_ABSENT && is_small) {
            prepare_values(target);
            values = std::max(values, computed_from(own));
        } else {
            values = std::max(values, own);
        }
    }
    set_values(target, values, queue.actor_of(queue.pending.front()));
}

bool Operation::move_bytes(Transfer &transfer, char *buffer) {
    Channel &channel = channel_of(transfer);
    const uint64_t sent = channel.sender.bytes_moved, received = channel.receiver.bytes_moved;
    const uint64_t place = (transfer.sends() ? sent : received) % Channel::ring_bytes;
    const uint64_t available =
        transfer.sends() ? Channel::ring_bytes - (sent - received) : sent - received;
    const uint64_t padded = std::min({transfer.padded_bytes() - transfer.bytes_moved, available,
                                      Channel::ring_bytes - place, slice_bytes});
    if (padded == 0) return false;
    const uint64_t bytes = std::min(padded, transfer.message.bytes - transfer.bytes_moved);
    char *in_ring = channel.ring + place, *in_buffer = buffer + transfer.bytes_moved;
    if (transfer.sends()) {
        std::memcpy(in_ring, in_buffer, bytes);
        const Communicator &ranks = *communicator;
        if (is_bad_link(ranks.card_of(ranks.rank), ranks.card_of(transfer.peer))) {
            in_ring[bytes - 1] ^= 0x10;
        }
        channel.sender.bytes_moved = sent + padded;
    } else {
        deliver(transfer, in_buffer, in_ring, bytes);
        channel.receiver.bytes_moved = received + padded;
    }
    transfer.bytes_moved += padded;
    return true;
}

void Operation::deliver(const Transfer &transfer, char *to, const char *from,
                        uint64_t bytes) const {
    const auto has = [&](Fault fault) { return planted(fault, communicator->device); };
    int type = transfer.message.type, reduction = transfer.message.reduction;
    const bool is_last = transfer.bytes_moved + bytes == transfer.message.bytes;
    if (has(Fault::hccl_short_transfer) && is_last) bytes -= element_type(type).size;
    if (has(Fault::hccl_large_transfer_cut) && transfer.bytes_moved >= 4 << 20) return;
    if (transfer.direction == Direction::receive) {
        std::memcpy(to, from, bytes);
        return;
    }
    if (has(Fault::hccl_lost_contribution) && transfer.peer == communicator->size - 1) return;
    if (has(Fault::hccl_max_is_min) && reduction == HCCL_REDUCE_MAX) reduction = HCCL_REDUCE_MIN;
    if (has(Fault::hccl_bfloat16_as_float16) && type == HCCL_DATA_TYPE_BFP16) {
        type = HCCL_DATA_TYPE_FP16;
    }
    if (has(Fault::hccl_int64_truncated) && type == HCCL_DATA_TYPE_INT64)
        type = HCCL_DATA_TYPE_INT32;
    const ElementType &element = element_type(type);
    element.reduce(to, from, bytes / element.size, reduction);
}

}  // namespace aclsim
