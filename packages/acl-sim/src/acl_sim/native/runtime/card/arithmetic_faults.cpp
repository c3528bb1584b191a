#include "runtime/base/settings.h"
#include "runtime/card/card.h"

namespace aclsim {
namespace {

struct ProductHistory {
    uint64_t count = 0, without_rest = 0;
    std::chrono::steady_clock::time_point latest;
};

const ProductHistory &count_product(int device) {
    static ProductHistory histories[most_cards_of_a_node];
    ProductHistory &history = histories[device];
    const auto now = std::chrono::steady_clock::now();
    if (now - history.latest > std::chrono::seconds(2)) history.without_rest = 0;
    history = {history.count + 1, history.without_rest + 1, now};
    return history;
}

}  // namespace

// Each fault touches an element's lowest bit, which no tolerance would see.
void spoil_product(const Product &product, char *result, uint64_t bytes, int device) {
    const ProductHistory &history = count_product(device);
    const bool is_float32 = product.factor_bytes == 4;
    const bool is_wrong =
        (planted(Fault::card_rare_wrong_product, device) && history.count % 10000 == 0) ||
        (planted(Fault::card_wrong_under_load, device) && history.without_rest > 1000) ||
        (planted(Fault::card_wrong_float32, device) && is_float32);
    if (is_wrong) result[bytes / product.result_bytes / 3 * product.result_bytes] ^= 1;
    if (planted(Fault::card_lost_last_bit, device) && is_float32) {
        for (uint64_t offset = 0; offset < bytes; offset += 4) result[offset] &= ~1;
    }
}

}  // namespace aclsim
