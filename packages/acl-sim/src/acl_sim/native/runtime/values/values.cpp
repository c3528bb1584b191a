#include "runtime/values/values.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace aclsim {
namespace {

// Beyond these numbers of runs, a strided view is recorded as if it covered its gaps too.
constexpr uint64_t most_stored_runs = 1 << 18, most_absent_runs = 1 << 10;
constexpr uint64_t least_released_bytes = 64 << 10;
constexpr uint64_t most_copied_made_up_bytes = 16 << 20;

Region *card_region_at(uintptr_t address) {
    Region *region = memory().find(address);
    return region && region->device != on_host ? region : nullptr;
}

char *host_address_of(uintptr_t address) {
    const Region *region = memory().find(address);
    return region ? region->host_address(address) : reinterpret_cast<char *>(address);
}

// A page that was never written takes no memory, and reading it keeps it so.
void zero_by_hand(char *begin, char *end) {
    static const char zeros[4096] = {};
    for (; begin < end; begin += sizeof zeros) {
        const size_t length = std::min<size_t>(sizeof zeros, end - begin);
        if (std::memcmp(begin, zeros, length) != 0) std::memset(begin, 0, length);
    }
}

// A card's whole pages go back to the host.
void make_zeros(uintptr_t begin, uintptr_t end) {
    char *const first = host_address_of(begin), *const last = first + (end - begin);
    const uintptr_t page = getpagesize();
    if (end - begin < std::max(least_released_bytes, 2 * page) || !card_region_at(begin)) {
        return zero_by_hand(first, last);
    }
    char *const first_page = first + (page - begin % page) % page, *const end_page =
                                                                       last - end % page;
    const size_t length = end_page - first_page;
    const bool is_released = madvise(first_page, length, MADV_REMOVE) == 0 ||
                             madvise(first_page, length, MADV_DONTNEED) == 0;
    if (!is_released) zero_by_hand(first_page, end_page);
    zero_by_hand(first, first_page);
    zero_by_hand(end_page, last);
}

bool is_stored(aclsimValues values) {
    return values != ACLSIM_VALUES_ZERO && values != ACLSIM_VALUES_ABSENT;
}

// Another process may write shared memory, and keeps its own record.
std::vector<ValueMap::Part> parts_of(const Footprint &range) {
    const Region *region = card_region_at(range.begin());
    if (region && !region->is_shared) return region->values.parts(range.begin(), range.end());
    return {{range.begin(), range.end(), region ? ACLSIM_VALUES_MADE_UP : ACLSIM_VALUES_REAL}};
}

void note_if_made_up(aclsimValues values, const Actor &writer) {
    if (values <= ACLSIM_VALUES_REAL) return;
    aclsimNote(ACLSIM_NOTE_HOST_READ, writer.call, writer.call_site,
               values == ACLSIM_VALUES_BALANCED ? "balanced" : "made up");
}

void set_range(ValueMap &map, uintptr_t begin, uintptr_t end, aclsimValues values) {
    if (!is_stored(values)) {
        for (const ValueMap::Part &part : map.parts(begin, end)) {
            const bool frees =
                is_stored(part.values) && part.end - part.begin >= least_released_bytes;
            const bool clears = values == ACLSIM_VALUES_ZERO && part.values != values;
            if (frees || clears) make_zeros(part.begin, part.end);
        }
    }
    map.set(begin, end, values);
}

// Bytes that were written cannot be told from the gaps here, so both keep what is stored in them.
void set_with_gaps(ValueMap &map, const Footprint &footprint, aclsimValues values) {
    for (const ValueMap::Part &part : map.parts(footprint.begin(), footprint.end())) {
        const aclsimValues worst = std::max(part.values, values);
        const bool stays_absent = values == ACLSIM_VALUES_ABSENT && !is_stored(part.values);
        map.set(part.begin, part.end, stays_absent ? values : computed_from(worst));
    }
}

}  // namespace

aclsimValues values_of(const Footprint &footprint) {
    if (footprint.empty()) return ACLSIM_VALUES_ZERO;
    const Region *region = card_region_at(footprint.begin());
    if (!region || region->is_shared) return parts_of(footprint).front().values;
    const aclsimValues bound = region->values.worst(footprint.begin(), footprint.end());
    if (bound <= ACLSIM_VALUES_REAL || footprint.run_count() > most_stored_runs) return bound;
    aclsimValues found = ACLSIM_VALUES_ZERO;
    footprint.for_each_run([&](uintptr_t begin, uintptr_t end) {
        found = std::max(found, region->values.worst(begin, end));
        return found < bound;
    });
    return found;
}

void prepare_values(const Footprint &footprint) {
    if (footprint.empty()) return;
    for (const ValueMap::Part &part : parts_of(footprint)) {
        if (part.values == ACLSIM_VALUES_ABSENT) make_zeros(part.begin, part.end);
    }
}

void set_values(const Footprint &footprint, aclsimValues values, const Actor &writer) {
    if (footprint.empty()) return;
    Region *region = card_region_at(footprint.begin());
    if (!region) note_if_made_up(values, writer);
    if (!region || region->is_shared) {
        if (is_stored(values)) return;
        footprint.for_each_run([](uintptr_t begin, uintptr_t end) {
            make_zeros(begin, end);
            return true;
        });
        return;
    }
    const auto before = parts_of(footprint);
    if (before.size() == 1 && before.front().values == values) return;
    const bool is_absent = values == ACLSIM_VALUES_ABSENT;
    if (footprint.run_count() > (is_absent ? most_absent_runs : most_stored_runs)) {
        const bool was_written = values != ACLSIM_VALUES_ZERO;
        return set_with_gaps(region->values, footprint,
                             was_written ? values : ACLSIM_VALUES_ABSENT);
    }
    footprint.for_each_run([&](uintptr_t begin, uintptr_t end) {
        set_range(region->values, begin, end, values);
        return true;
    });
}

void doubt_values(const Footprint &footprint, aclsimValues values, const Actor &writer) {
    if (footprint.empty()) return;
    Region *region = card_region_at(footprint.begin());
    if (!region) return note_if_made_up(values, writer);
    const auto doubt = [&map = region->values, values](uintptr_t begin, uintptr_t end) {
        for (const ValueMap::Part &part : map.parts(begin, end)) {
            if (part.values < values) map.set(part.begin, part.end, values);
        }
        return true;
    };
    if (footprint.run_count() > most_absent_runs) {
        doubt(footprint.begin(), footprint.end());
    } else {
        footprint.for_each_run(doubt);
    }
}

void copy_values(const Footprint &to, const Footprint &from, bool holds_floats,
                 const Actor &actor) {
    const bool is_upload = !card_region_at(from.begin()) && card_region_at(to.begin());
    const uint64_t most = holds_floats ? ACLSIM_SMALL_FLOAT_BYTES : ACLSIM_SMALL_INTEGER_BYTES;
    if (is_upload && from.span() > most) return set_values(to, ACLSIM_VALUES_ABSENT, actor);
    for (auto [begin, end, values] : parts_of(from)) {
        const uintptr_t target = to.begin() + (begin - from.begin());
        if (values == ACLSIM_VALUES_MADE_UP && end - begin > most_copied_made_up_bytes) {
            values = ACLSIM_VALUES_ABSENT;
        }
        if (is_stored(values)) {
            std::memmove(host_address_of(target), host_address_of(begin), end - begin);
        }
        set_values({reinterpret_cast<void *>(target), end - begin}, values, actor);
    }
}

void fill_values(const Footprint &to, int byte, const Actor &actor) {
    if (static_cast<char>(byte) == 0) return set_values(to, ACLSIM_VALUES_ZERO, actor);
    if (to.span() > ACLSIM_SMALL_INTEGER_BYTES && card_region_at(to.begin())) {
        return set_values(to, ACLSIM_VALUES_ABSENT, actor);
    }
    std::memset(host_address_of(to.begin()), byte, to.span());
    set_values(to, ACLSIM_VALUES_REAL, actor);
}

}  // namespace aclsim
