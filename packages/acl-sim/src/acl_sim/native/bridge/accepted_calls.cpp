// A program repeats its calls, so each is judged once.
#include <atomic>
#include <bit>

#include "call.h"

namespace aclsim {
namespace {

// A newcomer takes the place of whichever call had its slot.
constexpr size_t accepted_slots = 1 << 14;
std::atomic<uint64_t> accepted_fingerprints[accepted_slots];

class Fingerprint {
public:
    void add_word(uint64_t word) {
        const __uint128_t product = __uint128_t(bits_ ^ word) * 0x9e3779b97f4a7c15;
        bits_ = uint64_t(product >> 64) ^ uint64_t(product) ^ 0x2545f4914f6cdd1d;
    }

    void add(const TensorDescriptor &tensor) {
        add_word(uint64_t(tensor.acl_type) << 32 ^ tensor.format << 16 ^ tensor.sizes.size());
        for (const int64_t size : tensor.sizes) add_word(size);
        for (const int64_t stride : tensor.strides) add_word(stride);
    }

    void add(const c10::IValue &value) {
        if (value.isInt()) {
            add_tagged('i', value.toInt());
        } else if (value.isDouble()) {
            add_tagged('d', std::bit_cast<uint64_t>(value.toDouble()));
        } else if (value.isBool()) {
            add_tagged('b', value.toBool());
        } else if (value.isString()) {
            add_tagged('s', std::hash<std::string>()(value.toStringRef()));
        } else if (value.isList()) {
            add_tagged('l', value.toListRef().size());
            for (const c10::IValue &each : value.toListRef()) add(each);
        } else {
            add_word(value.isNone());
        }
    }

    uint64_t bits() const { return bits_; }

private:
    void add_tagged(char tag, uint64_t word) {
        add_word(tag);
        add_word(word);
    }

    uint64_t bits_ = 0;
};

}  // namespace

uint64_t fingerprint_of(const Call &call) {
    Fingerprint fingerprint;
    fingerprint.add_word(reinterpret_cast<uintptr_t>(&call.row));
    for (const Argument &argument : call.arguments) {
        if (argument.views.empty()) fingerprint.add(argument.value);
        for (const int view : argument.views) {
            fingerprint.add_word(uint64_t(&argument - call.arguments.data()) << 32 ^ view);
            if (view != Argument::absent) fingerprint.add(call.views[view].descriptor);
        }
    }
    return fingerprint.bits();
}

bool was_accepted(uint64_t fingerprint) {
    return accepted_fingerprints[fingerprint % accepted_slots].load(std::memory_order_relaxed) ==
           fingerprint;
}

void remember_accepted(uint64_t fingerprint) {
    accepted_fingerprints[fingerprint % accepted_slots].store(fingerprint,
                                                              std::memory_order_relaxed);
}

}  // namespace aclsim
