#include "runtime/device/races.h"

#include "runtime/base/findings.h"
#include "runtime/base/settings.h"
#include "runtime/device/scheduler.h"

namespace aclsim {
namespace {

std::string describe_touch(const Touch &touch) {
    return text(touch.writes ? "write" : "read", " by ",
                describe_call(touch.actor.call, touch.actor.call_site), ", on ", touch.actor.place);
}

std::string suggest_mend(const Touch &first, const Touch &second) {
    if (second.actor.slot == host_slot) {
        return text("synchronise ", first.actor.place, " before ", second.actor.call);
    }
    std::string mend = text("make ", second.actor.place, " wait for ", first.actor.place,
                            " between the two (wait_stream or an event)");
    if (second.writes) {
        mend +=
            text(";\n    if the first tensor was freed and its block reused, call record_stream(",
                 first.actor.place, ") on it");
    }
    return mend;
}

}  // namespace

void check_access(Region &region, const Touch &touch, const Clock &clock) {
    if (!settings().check) return;
    const auto conflict = region.shadow.add(touch, clock);
    if (region.shadow.has_doubled()) region.shadow.forget_before(scheduler().settled_clock());
    if (!conflict) return;
    const bool ran_in_order = conflict->other.actor.order <= touch.actor.order;
    const Touch &first = ran_in_order ? conflict->other : touch;
    const Touch &second = ran_in_order ? touch : conflict->other;
    const std::string pair =
        text("\n  first:  ", describe_touch(first), "\n  second: ", describe_touch(second));
    report_finding(
        "race", pair,
        text("nothing orders two accesses to byte ", conflict->address - region.begin, " of ",
             region.describe(), pair, "\n  to mend it: ", suggest_mend(first, second)));
}

void check_host_access(Region &region, const Footprint &footprint, bool writes, const Actor &host) {
    if (settings().check) check_access(region, {host, footprint, writes}, scheduler().tick_host());
}

Actor host_actor(const char *call, const char *call_site) {
    return {host_slot, "the host", call, call_site, scheduler().issued()};
}

}  // namespace aclsim
