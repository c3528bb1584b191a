#include "runtime/hccl/communicator.h"

#include <unistd.h>

#include <cstring>

#include "runtime/base/settings.h"

namespace aclsim {
namespace {

constexpr int default_connect_seconds = 120;

struct RootInfo {
    FileAddress address;
    char file_name[64];
};

// The meeting places that this process made, until it has used them.
std::map<std::string, std::shared_ptr<SharedFile>> &meeting_places() {
    static auto &by_name = *new std::map<std::string, std::shared_ptr<SharedFile>>;
    return by_name;
}

}  // namespace

// The channels follow it in the file.
struct alignas(64) Communicator::Shared {
    enum State : uint32_t { absent, joining, joined, left };
    struct Member {
        std::atomic<State> state;
        FileAddress process;
        uint32_t size;
        int32_t card, place;
        char job[64];
    };

    Member members[most_ranks];
    std::atomic<bool> is_failing, has_failed;
    char failure[2048];
};

Deadline deadline_from(const char *variable, int otherwise) {
    const char *chosen = std::getenv(variable);
    const double seconds = chosen && *chosen ? std::atof(chosen) : otherwise;
    return deadline_after(std::min(seconds * 1000, 2e9));
}

void Communicator::write_root_info(char *root_info) {
    const auto now = std::chrono::system_clock::now().time_since_epoch().count();
    const std::string name = text("acl-sim-hccl-", getpid(), "-", now);
    const auto file = meeting_places()[name] = SharedFile::create(name, 0);
    RootInfo info{file->address(), {}};
    name.copy(info.file_name, sizeof info.file_name - 1);
    std::memset(root_info, 0, HCCL_ROOT_INFO_BYTES);
    std::memcpy(root_info, &info, sizeof info);
}

Communicator::Communicator(const char *root_info, uint32_t size, uint32_t rank, int device,
                           std::string chosen_name)
    : size(size), rank(rank), device(device), name(std::move(chosen_name)) {
    if (rank >= size) fail(HCCL_E_PARA, "there is no rank ", rank, " among ", size);
    if (size > most_ranks) fail(HCCL_E_PARA, "at most ", most_ranks, " ranks are modelled");
    RootInfo info;
    std::memcpy(&info, root_info, sizeof info);
    file_name_.assign(info.file_name, strnlen(info.file_name, sizeof info.file_name));
    if (name.empty()) name = file_name_;
    file_ = SharedFile::open(info.address, file_name_);
    require(file_ != nullptr, HCCL_E_TCP_CONNECT,
            "the root info is not from this machine, or the process that made it has ended");
    file_->grow_to(sizeof(Shared) + size * size * sizeof(Channel));
    shared_ = &file_->as<Shared>();
    processes_.resize(size);

    Shared::Member &member = shared_->members[rank];
    auto before = Shared::absent;
    if (!member.state.compare_exchange_strong(before, Shared::joining)) {
        fail(HCCL_E_PARA, "rank ", rank, " has already joined this communicator");
    }
    member.process = Process::self()->address;
    member.size = size;
    member.card = visible_cards().at(device);
    member.place = place_of(device);
    settings().job.copy(member.job, sizeof member.job - 1);
    member.state = Shared::joined;
}

bool Communicator::has_everyone() {
    if (const auto reason = failure()) fail(HCCL_E_REMOTE, *reason);
    const Shared::Member &own = shared_->members[rank];
    // Each state is read once: a rank that joins meanwhile has no process here yet, but is alive.
    std::vector<uint32_t> joined;
    for (uint32_t peer = 0; peer < size; ++peer) {
        const Shared::Member &member = shared_->members[peer];
        if (member.state < Shared::joined) continue;
        joined.push_back(peer);
        if (member.size != size) {
            fail(HCCL_E_PARA, "rank ", peer, " expects ", member.size, " ranks, and rank ", rank,
                 " expects ", size);
        }
        if (peer != rank && member.card == own.card && is_on_this_node(peer)) {
            fail(HCCL_E_PARA, "ranks ", std::min(peer, rank), " and ", std::max(peer, rank),
                 " are both on card ", own.card, "; each needs a card of its own (see --cards)");
        }
        if (!processes_[peer]) {
            processes_[peer] = Process::at(member.process);
            if (processes_[peer] && peer != rank) processes_[peer]->notify();
        }
    }
    // With everyone there, a rank may well have done all that it needed to, and gone.
    if (joined.size() == size) return true;
    for (const uint32_t peer : joined) {
        if (const auto absence = absence_of(peer)) fail(HCCL_E_REMOTE, *absence);
    }
    return false;
}

void Communicator::connect(uint64_t memory_bytes, Lock &lock) {
    try {
        const Deadline deadline = deadline_from("HCCL_CONNECT_TIMEOUT", default_connect_seconds);
        if (!scheduler().wait_until([&] { return has_everyone(); }, lock, deadline)) {
            std::string missing;
            for (uint32_t peer = 0; peer < size; ++peer) {
                if (shared_->members[peer].state < Shared::joined) missing += text(" ", peer);
            }
            fail(HCCL_E_TIMEOUT, "these ranks did not join within HCCL_CONNECT_TIMEOUT:", missing);
        }
        join_cards();
        if (size > 1) memory_.emplace(Resource::communicator_memory, device, memory_bytes);
    } catch (const Failure &failure) {
        port_.reset();
        abort(failure.message);
        throw;
    }
    meeting_places().erase(file_name_);
}

void Communicator::join_cards() {
    if (size == 1) return;
    port_.emplace(device);
    if (spans_nodes()) return;
    std::vector<int> places;
    for (uint32_t peer = 0; peer < size; ++peer) places.push_back(shared_->members[peer].place);
    require_legal_group(places);
}

bool Communicator::is_on_this_node(uint32_t peer) const {
    return std::strcmp(shared_->members[peer].job, shared_->members[rank].job) == 0;
}

bool Communicator::spans_nodes() const {
    for (uint32_t peer = 0; peer < size; ++peer) {
        if (!is_on_this_node(peer)) return true;
    }
    return false;
}

void Communicator::require_link_to(uint32_t peer) const {
    if (!is_on_this_node(peer)) return;
    require_link(shared_->members[rank].place, shared_->members[peer].place);
}

void Communicator::leave() {
    port_.reset();
    memory_.reset();
    shared_->members[rank].state = Shared::left;
    for (const auto &process : processes_) {
        if (process) process->notify();
    }
}

Channel &Communicator::channel(uint32_t from, uint32_t to) const {
    return reinterpret_cast<Channel *>(shared_ + 1)[from * size + to];
}

int Communicator::card_of(uint32_t peer) const { return shared_->members[peer].card; }

std::optional<std::string> Communicator::absence_of(uint32_t peer) const {
    const Shared::Member &member = shared_->members[peer];
    if (member.state == Shared::left) return text("rank ", peer, " has destroyed the communicator");
    if (processes_[peer] && processes_[peer]->is_alive()) return {};
    return text("the process of rank ", peer, " (pid ", member.process.pid, ") has ended");
}

void Communicator::abort(const std::string &reason) {
    if (shared_->is_failing.exchange(true)) return;
    text("rank ", rank, " gave up: ", reason).copy(shared_->failure, sizeof shared_->failure - 1);
    shared_->has_failed = true;
    for (const auto &process : processes_) {
        if (process) process->notify();
    }
}

std::optional<std::string> Communicator::failure() const {
    if (!shared_->has_failed) return {};
    return shared_->failure;
}

std::optional<Position> Communicator::append(Position operation) {
    const auto earlier = unfinished();
    operations_.push_back(std::move(operation));
    if (earlier.empty()) return {};
    return earlier.front();
}

// Only the last matters, since it comes after all others.
std::vector<Position> Communicator::unfinished() {
    while (!operations_.empty() && operations_.front().is_reached()) operations_.pop_front();
    if (operations_.empty()) return {};
    return {operations_.back()};
}

std::optional<Position> Communicator::needed_by_peers() {
    if (unfinished().empty()) return {};
    bool is_needed = is_in_operation;
    for (uint32_t peer = 0; peer < size && !is_needed; ++peer) {
        const Channel &in = channel(peer, rank), &out = channel(rank, peer);
        is_needed =
            in.sender.posted > in.receiver.posted || out.receiver.posted > out.sender.posted;
    }
    if (!is_needed) return {};
    return operations_.front();
}

}  // namespace aclsim
