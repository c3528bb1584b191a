#include "runtime/hccl/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "runtime/base/settings.h"

namespace aclsim {
namespace {

template <typename To, typename From>
To bits_as(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

struct BFloat16 {
    BFloat16() = default;
    explicit BFloat16(float value) {
        const auto wide = bits_as<uint32_t>(value);
        bits = std::isnan(value) ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
    }
    explicit operator float() const { return bits_as<float>(uint32_t{bits} << 16); }
    uint16_t bits;
};

// Older x86-64 compilers have no _Float16.
struct Float16 {
    Float16() = default;
    explicit Float16(float value) {
        const float magnitude = std::fabs(value);
        const uint32_t rebased = bits_as<uint32_t>(magnitude) - (112u << 23);
        if (std::isnan(value)) {
            bits = 0x7e00;
        } else if (magnitude >= 65520) {
            bits = 0x7c00;
        } else if (magnitude < 0x1p-14f) {
            bits = std::lrint(magnitude * 0x1p24f);
        } else {
            bits = (rebased + 0xfff + (rebased >> 13 & 1)) >> 13;
        }
        if (std::signbit(value)) bits |= 0x8000;
    }
    explicit operator float() const {
        const uint32_t shifted = (bits & 0x7fffu) << 13;
        const bool is_finite = (bits & 0x7c00) != 0x7c00;
        const float magnitude =
            is_finite ? bits_as<float>(shifted) * 0x1p112f : bits_as<float>(shifted | 0x7f800000);
        return bits & 0x8000 ? -magnitude : magnitude;
    }
    uint16_t bits;
};

// In blocks of a fixed length, which compilers vectorise without being asked.
template <typename Stored, typename Computed, typename Combine>
void combine_all(char *into, const char *from, uint64_t count, Combine combine) {
    constexpr uint64_t block = 16;
    const auto combine_block = [&](uint64_t start, auto length) {
        Stored left[block] = {}, right[block] = {};
        std::memcpy(left, into + start * sizeof(Stored), length * sizeof(Stored));
        std::memcpy(right, from + start * sizeof(Stored), length * sizeof(Stored));
        for (uint64_t index = 0; index < block; ++index) {
            left[index] = Stored(combine(Computed(left[index]), Computed(right[index])));
        }
        std::memcpy(into + start * sizeof(Stored), left, length * sizeof(Stored));
    };
    uint64_t start = 0;
    for (; start + block <= count; start += block) {
        combine_block(start, std::integral_constant<uint64_t, block>());
    }
    if (start < count) combine_block(start, count - start);
}

// Integers are added and multiplied as unsigned ones, so that they wrap. A NaN wins a comparison.
template <typename Stored, typename Compared = Stored, typename Added = Compared>
void reduce_as(char *into, const char *from, uint64_t count, int reduction) {
    switch (reduction) {
        case HCCL_REDUCE_SUM: return combine_all<Stored, Added>(into, from, count, std::plus());
        case HCCL_REDUCE_PROD:
            return combine_all<Stored, Added>(into, from, count, std::multiplies());
        case HCCL_REDUCE_MAX:
            return combine_all<Stored, Compared>(
                into, from, count, [](auto a, auto b) { return a > b || a != a ? a : b; });
        default:
            return combine_all<Stored, Compared>(
                into, from, count, [](auto a, auto b) { return a < b || a != a ? a : b; });
    }
}

constexpr ElementType element_types[] = {
    {HCCL_DATA_TYPE_INT8, "int8", 1, reduce_as<int8_t, int8_t, uint32_t>},
    {HCCL_DATA_TYPE_INT16, "int16", 2, reduce_as<int16_t, int16_t, uint32_t>},
    {HCCL_DATA_TYPE_INT32, "int32", 4, reduce_as<int32_t, int32_t, uint32_t>},
    {HCCL_DATA_TYPE_INT64, "int64", 8, reduce_as<int64_t, int64_t, uint64_t>},
    {HCCL_DATA_TYPE_UINT8, "uint8", 1, nullptr},
    {HCCL_DATA_TYPE_UINT16, "uint16", 2, nullptr},
    {HCCL_DATA_TYPE_UINT32, "uint32", 4, nullptr},
    {HCCL_DATA_TYPE_UINT64, "uint64", 8, reduce_as<uint64_t>},
    {HCCL_DATA_TYPE_FP16, "float16", 2, reduce_as<Float16, float>},
    {HCCL_DATA_TYPE_BFP16, "bfloat16", 2, reduce_as<BFloat16, float>},
    {HCCL_DATA_TYPE_FP32, "float32", 4, reduce_as<float>},
    {HCCL_DATA_TYPE_FP64, "float64", 8, reduce_as<double>},
    {HCCL_DATA_TYPE_HIF8, "hifloat8", 1, nullptr},
    {HCCL_DATA_TYPE_FP8E4M3, "float8_e4m3", 1, nullptr},
    {HCCL_DATA_TYPE_FP8E5M2, "float8_e5m2", 1, nullptr},
    {HCCL_DATA_TYPE_FP8E8M0, "float8_e8m0", 1, nullptr},
};

// From HCCL's API reference. Names are separated by spaces.
struct ChipRules {
    const char *family;
    const char *moved, *reduced;
    const char *reduced_unevenly, *uneven_reductions;  // by HcclReduceScatterV
};

#define EVERY_CHIP_MOVES "int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"
constexpr ChipRules chip_rules[] = {
    {"910A", EVERY_CHIP_MOVES, "int8 int32 int64 float16 float32", "", ""},
    {"310P", EVERY_CHIP_MOVES, "int8 int16 int32 float16 float32", "int16 float16 float32", "sum"},
    {"910B", EVERY_CHIP_MOVES " bfloat16", "int8 int16 int32 int64 float16 float32 bfloat16",
     "int8 int16 int32 float16 float32 bfloat16", "sum max min"},
    {"910_93", EVERY_CHIP_MOVES " bfloat16", "int8 int16 int32 int64 float16 float32 bfloat16",
     "int8 int16 int32 int64 float16 float32 bfloat16", "sum max min"},
    {"950", EVERY_CHIP_MOVES " bfloat16 hifloat8 float8_e4m3 float8_e5m2 float8_e8m0",
     "int8 int16 int32 int64 uint64 float16 float32 float64 bfloat16",
     "int8 int16 int32 int64 float16 float32 bfloat16", "sum prod max min"},
};
#undef EVERY_CHIP_MOVES

const ChipRules &rules_of_this_chip() {
    for (const ChipRules &rules : chip_rules) {
        if (settings().family == rules.family) return rules;
    }
    fail(HCCL_E_NOT_SUPPORT, "collectives are not modelled on an ", settings().soc);
}

std::string &untaken_refusal = *new std::string;

void require_listed(const char *parameter, const std::string &given, const std::string &allowed) {
    if ((' ' + allowed + ' ').find(' ' + given + ' ') != std::string::npos) return;
    const std::string reason = text("an ", settings().soc, " refuses ", parameter, " ", given,
                                    " here; it takes: ", allowed.empty() ? "none" : allowed);
    if (settings().shapes_only) {
        untaken_refusal = reason;
    } else if (!settings().lenient) {
        fail(HCCL_E_NOT_SUPPORT, reason);
    }
}

}  // namespace

const ElementType &element_type(int code) {
    for (const ElementType &type : element_types) {
        if (type.code == code) return type;
    }
    fail(HCCL_E_NOT_SUPPORT, "HCCL has no dataType ", code);
}

const char *reduction_name(int reduction) {
    constexpr const char *names[] = {"sum", "prod", "max", "min"};
    if (reduction < HCCL_REDUCE_SUM || reduction > HCCL_REDUCE_MIN) {
        fail(HCCL_E_NOT_SUPPORT, "HCCL has no op ", reduction);
    }
    return names[reduction];
}

std::string take_refusal() { return std::exchange(untaken_refusal, {}); }

bool holds_floats(int code) {
    return code == HCCL_DATA_TYPE_INT8 || code == HCCL_DATA_TYPE_FP16 ||
           code == HCCL_DATA_TYPE_FP32 || code >= HCCL_DATA_TYPE_FP64;
}

const ElementType &type_to_move(int code) {
    const ElementType &type = element_type(code);
    require_listed("dataType", type.name, rules_of_this_chip().moved);
    return type;
}

const ElementType &type_to_reduce(int code, int reduction, bool is_uneven) {
    const ElementType &type = element_type(code);
    const ChipRules &rules = rules_of_this_chip();
    const char *name = reduction_name(reduction);
    require_listed("dataType", type.name, is_uneven ? rules.reduced_unevenly : rules.reduced);
    if (!type.reduce) fail(HCCL_E_NOT_SUPPORT, "no chip reduces ", type.name);
    if (is_uneven) require_listed("op", name, rules.uneven_reductions);
    if (code == HCCL_DATA_TYPE_INT16 || code == HCCL_DATA_TYPE_BFP16) {
        require_listed("op", name, settings().family == "310P" ? "sum" : "sum max min");
    }
    return type;
}

}  // namespace aclsim
