#include "runtime/summary/ledger.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <map>

#include "runtime/base/entry.h"
#include "runtime/base/settings.h"
#include "runtime/job/usage.h"
#include "shapes_only.h"

namespace aclsim {
namespace {

// summary/ledger.py has the same layout.
struct Ledger {
    static constexpr int64_t most_spans = 1024, most_holders = 4096, site_bytes = 512;

    struct Usage {
        int64_t allocated, reserved, used;

        void raise_to(const Usage &other) {
            allocated = std::max(allocated, other.allocated);
            reserved = std::max(reserved, other.reserved);
            used = std::max(used, other.used);
        }
    };
    struct Span {
        int64_t first_nanosecond, last_nanosecond;
        Usage highest, last;
    };
    // `at_peak` counts only if the holder has changed since the peak, which `peak_number` tells.
    struct Holder {
        int64_t now, at_peak, peak_number;
        char site[site_bytes];
    };

    int64_t card;
    Usage peak;
    int64_t context, graphs, communicators, reserved;  // when `peak.used` was reached
    int64_t unmet_bytes, retries, shortages, shortage_bytes;
    char shortage_site[site_bytes];
    int64_t peak_number, span_nanoseconds, span_count, holder_count;
    Span spans[most_spans];
    Holder holders[most_holders];
};

struct OpenLedger {
    Ledger *ledger = nullptr;
    std::map<std::string_view, Ledger::Holder *> by_line;
};

Ledger *create_ledger(int device) {
    std::string path = settings().summary_folder + "/ledger-XXXXXX";
    const int file = mkostemp(path.data(), O_CLOEXEC);
    void *mapped = MAP_FAILED;
    if (file >= 0 && posix_fallocate(file, 0, sizeof(Ledger)) == 0) {
        mapped = mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    }
    if (file >= 0) close(file);
    if (mapped == MAP_FAILED) {
        aclsimNote(ACLSIM_NOTE_NOT_MODELLED, "the summary of memory", nullptr,
                   text("cannot write in ", settings().summary_folder).c_str());
        return new Ledger{};
    }
    auto *ledger = static_cast<Ledger *>(mapped);
    ledger->card = visible_cards().at(device);
    return ledger;
}

OpenLedger &ledger_of(int device) {
    static auto &ledgers = *new std::map<std::pair<pid_t, int>, OpenLedger>;
    OpenLedger &open = ledgers[{getpid(), device}];
    if (!open.ledger) open.ledger = create_ledger(device);
    return open;
}

std::string_view innermost_line(const char *call_site) {
    const std::string_view lines = call_site ? call_site : "";
    return lines.substr(0, lines.find('\n'));
}

// The end of a long path says the most.
void write_site(char (&site)[Ledger::site_bytes], std::string_view line) {
    line.remove_prefix(line.size() - std::min(line.size(), sizeof site - 1));
    site[line.copy(site, line.size())] = '\0';
}

Ledger::Holder &holder_at(OpenLedger &open, const char *call_site) {
    Ledger &ledger = *open.ledger;
    const std::string_view line = innermost_line(call_site);
    Ledger::Holder *&holder = open.by_line[line];
    if (holder) return *holder;
    const bool is_last = ledger.holder_count >= Ledger::most_holders - 1;
    holder = &ledger.holders[is_last ? Ledger::most_holders - 1 : ledger.holder_count];
    write_site(holder->site, is_last ? "other lines" : line);
    ledger.holder_count = holder - ledger.holders + 1;
    return *holder;
}

void halve_spans(Ledger &ledger) {
    for (int64_t index = 0; index < ledger.span_count / 2; ++index) {
        const Ledger::Span first = ledger.spans[2 * index];
        Ledger::Span both = ledger.spans[2 * index + 1];
        both.first_nanosecond = first.first_nanosecond;
        both.highest.raise_to(first.highest);
        ledger.spans[index] = both;
    }
    ledger.span_count /= 2;
    ledger.span_nanoseconds = std::max<int64_t>(2 * ledger.span_nanoseconds, 100'000);
}

void add_to_timeline(Ledger &ledger, const Ledger::Usage &usage) {
    const int64_t now =
        std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
    Ledger::Span *span = ledger.span_count ? &ledger.spans[ledger.span_count - 1] : nullptr;
    if (!span || now - span->first_nanosecond > ledger.span_nanoseconds) {
        if (ledger.span_count == Ledger::most_spans) halve_spans(ledger);
        span = &ledger.spans[ledger.span_count];
        *span = {now, now, usage, usage};
        ++ledger.span_count;
    }
    span->highest.raise_to(usage);
    span->last = usage;
    span->last_nanosecond = now;
}

void count_shortage(Ledger &ledger, uint64_t bytes, const char *call_site) {
    ledger.unmet_bytes = 0;
    if (ledger.shortages++ > 0) return;
    ledger.shortage_bytes = bytes;
    write_site(ledger.shortage_site, innermost_line(call_site));
}

void count_retry(Ledger &ledger) {
    ++ledger.retries;
    ledger.unmet_bytes = 0;
}

bool keeps_a_ledger() { return !settings().summary_folder.empty(); }

}  // namespace

void record_usage(int device) {
    if (!keeps_a_ledger()) return;
    Ledger &ledger = *ledger_of(device).ledger;
    const auto held = [&](Resource resource) { return int64_t(used_by_job(resource, device)); };
    const Ledger::Usage usage{held(Resource::allocated_by_torch), held(Resource::reserved_by_torch),
                              held(Resource::memory)};
    if (usage.allocated > ledger.peak.allocated) ++ledger.peak_number;
    // The allocator tells of a segment only after it has taken it.
    if (usage.used > ledger.peak.used ||
        (usage.used == ledger.peak.used && usage.reserved > ledger.reserved)) {
        ledger.context = held(Resource::context_memory);
        ledger.graphs = held(Resource::graph_memory);
        ledger.communicators = held(Resource::communicator_memory);
        ledger.reserved = usage.reserved;
    }
    ledger.peak.raise_to(usage);
    add_to_timeline(ledger, usage);
}

void record_shortage(int device, uint64_t bytes, bool is_final) {
    if (!keeps_a_ledger()) return;
    Ledger &ledger = *ledger_of(device).ledger;
    ledger.unmet_bytes = bytes;
    if (is_final) count_shortage(ledger, bytes, nullptr);
}

void record_charge(int device, uint64_t bytes) {
    if (!keeps_a_ledger()) return;
    Ledger &ledger = *ledger_of(device).ledger;
    if (ledger.unmet_bytes == int64_t(bytes)) count_retry(ledger);
    record_usage(device);
}

ACL_API void aclsimCountAllocated(int device, int64_t bytes, const char *call_site) {
    if (!keeps_a_ledger()) return;
    enter(__func__, [&] {
        OpenLedger &open = ledger_of(device);
        Ledger::Holder &holder = holder_at(open, call_site);
        if (holder.peak_number != open.ledger->peak_number) {
            holder.at_peak = holder.now;
            holder.peak_number = open.ledger->peak_number;
        }
        holder.now += bytes;
        count_usage(Resource::allocated_by_torch, device, bytes);
        record_usage(device);
    });
}

ACL_API void aclsimCountReserved(int device, int64_t bytes) {
    if (!keeps_a_ledger()) return;
    enter(__func__, [&] {
        Ledger &ledger = *ledger_of(device).ledger;
        if (bytes > 0 && ledger.unmet_bytes > 0) count_retry(ledger);
        count_usage(Resource::reserved_by_torch, device, bytes);
        record_usage(device);
    });
}

ACL_API void aclsimCountOutOfMemory(int device, uint64_t bytes, const char *call_site) {
    if (!keeps_a_ledger()) return;
    enter(__func__, [&] { count_shortage(*ledger_of(device).ledger, bytes, call_site); });
}

}  // namespace aclsim
