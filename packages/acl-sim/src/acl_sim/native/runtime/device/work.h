// The tasks that touch memory: kernels, copies and fills.
#pragma once

#include <functional>

#include "runtime/card/card.h"
#include "runtime/device/scheduler.h"
#include "runtime/shadow/footprint.h"

namespace aclsim {

struct Access {
    Footprint footprint;
    aclsimAccessMode mode;
    // Read in place of memory. Only planted faults set it.
    std::vector<char> frozen = {};
};

// Addresses are resolved when it runs, as on a card: a graph may outlive or precede a mapping.
class Work : public Action {
public:
    Work(const char *name, const char *call_site, std::vector<Access> accesses)
        : accesses(std::move(accesses)), name_(name), call_site_(call_site) {}

    const char *name() const override { return name_; }
    const char *call_site() const override { return call_site_; }
    void perform(Queue &queue, const Task &task, Lock &lock) override;
    // Checks the access against its allocation and for races, and returns its host address.
    static char *reach(const Access &access, const Actor &actor, const Queue &queue);
    virtual bool is_copy() const { return false; }
    static void freeze(Access &access);

    std::vector<Access> accesses;
    Product product;

protected:
    virtual void run(void *const *host_addresses, Queue &queue, Lock &lock) = 0;

private:
    const char *name_, *call_site_;
};

std::shared_ptr<Work> make_kernel(const aclsimKernel &kernel);
std::shared_ptr<Work> make_copy(void *to, const void *from, size_t size, const char *call_site,
                                bool holds_floats);
std::shared_ptr<Work> make_fill(void *to, int value, size_t size, const char *call_site);

}  // namespace aclsim
