#include "runtime/job/usage.h"

#include <pthread.h>

#include <atomic>

#include "runtime/base/entry.h"
#include "runtime/base/settings.h"
#include "runtime/job/shared_file.h"

namespace aclsim {
namespace {

constexpr int most_processes = 1024, most_cards = 16;

struct Account {
    // Signed, since a forked child may give back what its parent took.
    std::atomic<int64_t> used[static_cast<int>(Resource::count)][most_cards];
};

struct Accounts {
    std::atomic<int> opened;  // the highest number ever in use, plus one
    Account of_process[most_processes];
};

// An account counts for as long as its process has a claim on it.
struct Membership {
    std::shared_ptr<SharedFile> file;
    int number = -1;
};

void open_account(Membership &member) {
    Accounts &accounts = member.file->as<Accounts>();
    int number = 0;
    while (number < most_processes && !member.file->claim(number)) ++number;
    if (number == most_processes) {
        fail(ACL_ERROR_RT_INTERNAL_ERROR, "a job has at most ", most_processes, " processes");
    }
    for (auto &by_card : accounts.of_process[number].used) {
        for (auto &used : by_card) used = 0;
    }
    int opened = accounts.opened;
    while (opened <= number && !accounts.opened.compare_exchange_weak(opened, number + 1)) {
    }
    member.number = number;
}

Membership &membership() {
    static Membership &member = *new Membership;
    if (!member.file) {
        const std::string name = "acl-sim-job-" + settings().job;
        member.file = settings().job.empty() ? SharedFile::create(name, sizeof(Accounts))
                                             : SharedFile::find_or_create(name, sizeof(Accounts));
        pthread_atfork(nullptr, nullptr, [] { member.number = -1; });
    }
    if (member.number < 0) open_account(member);
    return member;
}

std::atomic<int64_t> &entry(int process, Resource resource, int device) {
    Account &account = membership().file->as<Accounts>().of_process[process];
    return account.used[static_cast<int>(resource)][visible_cards().at(device)];
}

uint64_t own_peaks[static_cast<int>(Resource::count)][most_cards];

}  // namespace

OwnUsage used_by_process(Resource resource, int device) {
    const uint64_t now = std::max<int64_t>(entry(membership().number, resource, device), 0);
    uint64_t &peak = own_peaks[static_cast<int>(resource)][device];
    peak = std::max(peak, now);
    return {now, peak};
}

// It takes first and looks afterwards, so that two processes cannot both get the last of it.
bool take(Resource resource, int device, uint64_t amount, uint64_t limit) {
    if (amount > limit) return false;
    entry(membership().number, resource, device) += amount;
    if (used_by_job(resource, device) <= limit) return true;
    give_back(resource, device, amount);
    return false;
}

void give_back(Resource resource, int device, uint64_t amount) {
    entry(membership().number, resource, device) -= amount;
}

void count_usage(Resource resource, int device, int64_t change) {
    entry(membership().number, resource, device) += change;
    used_by_process(resource, device);  // notes the peak
}

uint64_t used_by_job(Resource resource, int device) {
    const Membership &member = membership();
    uint64_t total = 0;
    for (int process = 0; process < member.file->as<Accounts>().opened; ++process) {
        const int64_t used = entry(process, resource, device);
        if (used <= 0) continue;
        if (process == member.number || member.file->is_claimed_by_another_process(process)) {
            total += used;
        }
    }
    return total;
}

}  // namespace aclsim
