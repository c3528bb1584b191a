// A product takes its operations at the cores' rate, and all else its bytes at the memory's or the
// host link's. Launches are free, so small work shows the rates of large work.
#include <cmath>

#include "runtime/base/settings.h"
#include "runtime/card/card.h"
#include "runtime/device/memory.h"
#include "runtime/device/work.h"

namespace aclsim {
namespace {

constexpr double share_of_peak = 0.9, share_when_slow = 0.6;
constexpr double operations_a_cycle = 8192;  // of one core, in 16 bits
constexpr double host_link_bytes_a_nanosecond = 25;

double nanoseconds_worked[most_cards_of_a_node];

double slowed_by(Fault fault, int device) { return planted(fault, device) ? share_when_slow : 1; }

double nanoseconds_of(const Product &product, int device) {
    const double of_type = product.factor_bytes == 1 ? 2 : product.factor_bytes == 2 ? 1 : 0.25;
    const double peak = settings().cube_cores * operations_a_cycle * settings().megahertz / 1000;
    const double slowed =
        slowed_by(Fault::card_throttled, device) * slowed_by(Fault::card_slow_products, device);
    return product.operations / (peak * of_type * share_of_peak * slowed);
}

double nanoseconds_of_moving(const Work &work, int device) {
    double bytes = 0;
    for (const Access &access : work.accesses) {
        const Region *region = memory().find(access.footprint.begin());
        if (work.is_copy() && region && region->device == on_host) {
            const double slowed = slowed_by(Fault::card_slow_host_link, device);
            return access.footprint.span() / (host_link_bytes_a_nanosecond * slowed);
        }
        bytes += access.footprint.span();
    }
    const double slowed = slowed_by(Fault::card_slow_memory, device);
    return bytes / (settings().memory_gb_per_second * share_of_peak * slowed);
}

}  // namespace

void advance_clock(const Work &work, int device) {
    nanoseconds_worked[device] += work.product.operations > 0 ? nanoseconds_of(work.product, device)
                                                              : nanoseconds_of_moving(work, device);
}

std::chrono::steady_clock::time_point card_time(int device) {
    if (!settings().has_modelled_clock) return std::chrono::steady_clock::now();
    const std::chrono::nanoseconds worked(std::llround(nanoseconds_worked[device]));
    return std::chrono::steady_clock::time_point(std::chrono::seconds(1) + worked);
}

}  // namespace aclsim
