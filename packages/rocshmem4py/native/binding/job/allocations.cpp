#include "binding/job/allocations.hpp"

#include <algorithm>

#include "interface/error.hpp"

namespace rocshmem4py {
namespace {

using Block = Allocations::Block;

// The block that the address is in, or just past the end of.
const Block *find(const std::map<std::uintptr_t, Block> &blocks, std::uintptr_t address) {
    const auto after = blocks.upper_bound(address);
    if (after == blocks.begin()) return nullptr;
    const Block &block = std::prev(after)->second;
    return address - block.start <= block.bytes ? &block : nullptr;
}

}  // namespace

void Allocations::add(const void *address, std::size_t bytes) {
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    const std::uintptr_t end = start + bytes;
    live_[start] = {start, bytes, ++serial_};
    lowest_ = std::min(lowest_, start);
    highest_ = std::max(highest_, end);

    // A freed block that starts inside the new one keeps only its tail.
    auto covered = freed_.lower_bound(start);
    while (covered != freed_.end() && covered->first < end) {
        const Block old = covered->second;
        covered = freed_.erase(covered);
        if (old.start + old.bytes > end)
            freed_[end] = {end, old.start + old.bytes - end, old.serial};
    }
}

void Allocations::remove(const void *address) {
    const auto found = live_.find(reinterpret_cast<std::uintptr_t>(address));
    freed_[found->first] = found->second;
    live_.erase(found);
    recent_ = {};
}

bool Allocations::knows(const void *address) const {
    const auto value = reinterpret_cast<std::uintptr_t>(address);
    const auto inside = [value](const Block *block) { return block && block->holds(value, 1); };
    return inside(find(live_, value)) || inside(find(freed_, value));
}

std::size_t Allocations::bytes_in_use() const {
    std::size_t total = 0;
    for (const auto &entry : live_) total += entry.second.bytes;
    return total;
}

const Block &Allocations::search(const void *address, std::size_t bytes, const char *name) {
    const auto value = reinterpret_cast<std::uintptr_t>(address);
    const Block *block = find(live_, value);
    if (block && (bytes == 0 || block->holds(value, bytes))) return recent_ = *block;

    const Block *freed = find(freed_, value);
    if (freed && freed->holds(value, 1) && !(block && block->holds(value, 1))) {
        fail(Cause::address, name, " ", address,
             " is in a symmetric allocation that was already freed");
    }
    if (block) {
        fail(Cause::address, name, " ", address, " overruns its symmetric allocation: ", bytes,
             " bytes at offset ", value - block->start, " of ", block->bytes);
    }
    fail(Cause::address, name, " ", address,
         " is outside the symmetric heap: it must be in this PE's own symmetric allocation");
}

}  // namespace rocshmem4py
