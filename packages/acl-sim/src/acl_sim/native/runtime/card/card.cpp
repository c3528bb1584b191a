#include "runtime/card/card.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <string_view>

#include "runtime/base/settings.h"
#include "runtime/card/holder_name.h"
#include "runtime/device/work.h"

namespace aclsim {
namespace {

void hold_card(int device) {
    static bool is_held[most_cards_of_a_node];
    if (std::exchange(is_held[device], true)) return;
    const std::string name = holder_name(visible_cards().at(device)) + std::to_string(getpid());
    sockaddr_un address{AF_UNIX, {}};
    name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
    const int held = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const socklen_t length = offsetof(sockaddr_un, sun_path) + 1 + name.size();
    if (bind(held, reinterpret_cast<sockaddr *>(&address), length) != 0) close(held);
}

bool is_product(std::string_view name) {
    return name == "aclnnMm" || name == "aclnnMatmul" || name == "aclnnBatchMatMul" ||
           name == "aclnnQuantMatmulV5";
}

}  // namespace

Product product_of(const aclsimKernel &kernel) {
    const bool matters = settings().has_modelled_clock || settings().fault != Fault::none;
    if (!matters || !is_product(kernel.name) || kernel.access_count == 0) return {};
    const aclsimAccess &left = kernel.accesses[0];
    for (size_t index = 1; index < kernel.access_count && left.rank > 0; ++index) {
        const aclsimAccess &result = kernel.accesses[index];
        if (result.mode != ACLSIM_WRITE) continue;
        double operations = 2.0 * left.sizes[left.rank - 1];
        for (int64_t axis = 0; axis < result.rank; ++axis) operations *= result.sizes[axis];
        return {operations, left.element_size, result.element_size, index};
    }
    return {};
}

void after_work(const Work &work, void *const *host_addresses, int device) {
    hold_card(device);
    if (settings().has_modelled_clock) advance_clock(work, device);
    if (settings().fault == Fault::none) return;
    if (const Product &product = work.product; product.operations > 0) {
        const uint64_t bytes = work.accesses[product.result].footprint.span();
        spoil_product(product, static_cast<char *>(host_addresses[product.result]), bytes, device);
    }
    spoil_memory(device);
}

}  // namespace aclsim
