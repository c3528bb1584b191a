#include "runtime/job/process.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <map>

namespace aclsim {
namespace {

constexpr const char *presence_name = "acl-sim-process";
constexpr int sign_of_life = 0;  // the byte that a live process claims

}  // namespace

void Bell::ring() {
    ++rings_;
    if (sleepers_ > 0) syscall(SYS_futex, &rings_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void Bell::sleep(uint32_t seen, std::chrono::microseconds longest) {
    const timespec limit{longest.count() / 1'000'000, longest.count() % 1'000'000 * 1000};
    ++sleepers_;
    syscall(SYS_futex, &rings_, FUTEX_WAIT, seen, &limit, nullptr, 0);
    --sleepers_;
}

Process::Process(FileAddress address, std::shared_ptr<SharedFile> file)
    : address(address), presence(file->as<Presence>()), file_(std::move(file)) {}

const std::shared_ptr<Process> &Process::self() {
    static const std::shared_ptr<Process> *own = nullptr;
    [[maybe_unused]] static const int forgotten_in_children =
        pthread_atfork(nullptr, nullptr, [] { own = nullptr; });
    if (!own) {
        const auto file = SharedFile::create(presence_name, sizeof(Presence));
        file->claim(sign_of_life);
        own = new std::shared_ptr(std::make_shared<Process>(file->address(), file));
    }
    return *own;
}

std::shared_ptr<Process> Process::at(FileAddress address) {
    // Closing a second descriptor of our own file would drop our claim.
    if (address.pid == self()->address.pid) return self();
    static auto &opened = *new std::map<int32_t, std::weak_ptr<Process>>;
    auto process = opened[address.pid].lock();
    if (process && process->is_alive()) return process;
    const auto file = SharedFile::open(address, presence_name);
    if (!file) return nullptr;
    process = std::make_shared<Process>(address, file);
    opened[address.pid] = process;
    return process;
}

bool Process::is_alive() const {
    return this == self().get() || file_->is_claimed_by_another_process(sign_of_life);
}

void Process::notify() const { presence.changes.ring(); }

void Process::summon() const {
    if (presence.waiters == 0) presence.summons.ring();
}

}  // namespace aclsim
