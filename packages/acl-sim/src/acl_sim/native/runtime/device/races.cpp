#include "runtime/device/races.h"

#include "runtime/base/findings.h"
#include "runtime/base/settings.h"
#include "runtime/device/scheduler.h"

namespace aclsim {
namespace {

// The stream that the program gave the work to. A graph's own streams are out of its reach.
const char *users_stream(const Actor &actor) {
    return actor.graph ? actor.replayed_on : actor.place;
}

std::string step_of(const Actor &actor) {
    return actor.graph ? text("the replay of graph ", actor.graph) : actor.call;
}

std::string advice_for(const Touch &first_touch, const Touch &second_touch) {
    const Actor &first = first_touch.actor, &second = second_touch.actor;
    const bool in_one_graph = first.graph && first.graph == second.graph;
    // A collective runs on a stream that torch_npu keeps to itself.
    if (first.is_collective && (!first.graph || in_one_graph)) {
        return text("call wait() on the work that ", first.call, " returned, ",
                    second.slot == host_slot ? "and synchronise, " : "", "before ", second.call);
    }
    if (second.slot == host_slot) {
        return text("synchronise ", users_stream(first), ", or an event recorded on it after ",
                    step_of(first), ", before the second access");
    }
    if (second.is_collective && (!second.graph || in_one_graph)) {
        return text("make the stream that is current at ", second.call, " wait for ",
                    in_one_graph ? first.place : users_stream(first), " first");
    }
    if (in_one_graph) {
        return text("in the capture, make ", second.place, " wait for ", first.place,
                    " between the two (wait_stream or an event)");
    }
    if (first.graph || second.graph) {
        return text("make ", users_stream(second), " wait for ", users_stream(first), " after ",
                    step_of(first), " and before ", step_of(second),
                    ", or give the two separate memory");
    }
    std::string advice = text("make ", second.place, " wait for ", first.place,
                              " between the two (wait_stream or an event)");
    if (second_touch.writes) {
        advice +=
            text(";\n    if the first tensor was freed and its block reused, call record_stream(",
                 first.place, ") on it");
    }
    return advice;
}

// The host acts at once, so whatever it races with was issued before.
bool came_first(const Actor &one, const Actor &other) {
    if (one.slot == host_slot || other.slot == host_slot) return other.slot == host_slot;
    return one.order <= other.order;
}

Party party_of(const Touch &touch) { return touch.actor.as_party(touch.writes ? "write" : "read"); }

}  // namespace

void check_access(Region &region, const Touch &touch, const Clock &clock) {
    if (!settings().check) return;
    const auto conflict = region.shadow.add(touch, clock);
    if (region.shadow.has_doubled()) region.shadow.forget_before(scheduler().settled_clock());
    if (!conflict) return;
    const bool ran_in_order = came_first(conflict->other.actor, touch.actor);
    const Touch &first = ran_in_order ? conflict->other : touch;
    const Touch &second = ran_in_order ? touch : conflict->other;
    report({"race",
            text("nothing orders two accesses to byte ", conflict->address - region.begin, " of ",
                 region.describe()),
            {party_of(first), party_of(second)},
            advice_for(first, second)});
}

void check_host_access(Region &region, const Footprint &footprint, bool writes, const Actor &host) {
    if (settings().check) check_access(region, {host, footprint, writes}, scheduler().tick_host());
}

Actor host_actor(const char *call, const char *call_site) {
    return {host_slot, "the host", call, call_site, scheduler().issued()};
}

}  // namespace aclsim
