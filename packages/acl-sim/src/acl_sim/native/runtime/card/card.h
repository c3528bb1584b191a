// The card as hardware: who holds it, how long its work takes, and its own faults.
#pragma once

#include <chrono>
#include <cstdint>

#include "aclsim.h"

namespace aclsim {

class Work;

constexpr int most_cards_of_a_node = 16;

// All zero unless the kernel is a matrix product.
struct Product {
    double operations = 0;
    int64_t factor_bytes = 0, result_bytes = 0;  // of one element
    size_t result = 0;                           // the index of that access
};

Product product_of(const aclsimKernel &kernel);
void after_work(const Work &work, void *const *host_addresses, int device);

// What an event records: the host's time, or under `--clock modelled` the card's own.
std::chrono::steady_clock::time_point card_time(int device);
void advance_clock(const Work &work, int device);

void spoil_product(const Product &product, char *result, uint64_t bytes, int device);
void memory_gained(int device, char *host, uint64_t bytes);
void memory_lost(const char *host);
void spoil_memory(int device);

}  // namespace aclsim
