// The job's symmetric allocations, against which every address is checked.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace rocshmem4py {

class Allocations {
public:
    struct Block {
        std::uintptr_t start = 0;
        std::size_t bytes = 0;
        std::uint64_t serial = 0;  // the same on every PE

        bool holds(std::uintptr_t address, std::size_t count) const {
            return address - start < bytes && count <= bytes - (address - start);
        }
    };

    void add(const void *address, std::size_t bytes);
    void remove(const void *address);

    // The live block that holds the whole range. Throws, and says why, if there is none.
    const Block &require(const void *address, std::size_t bytes, const char *name) {
        if (recent_.holds(reinterpret_cast<std::uintptr_t>(address), bytes)) return recent_;
        return search(address, bytes, name);
    }

    bool is_in_recent_block(std::uintptr_t address, std::size_t bytes) const {
        return recent_.holds(address, bytes);
    }

    // Whether the address lies between the lowest and the highest ever handed out.
    bool spans(const void *address) const {
        const auto value = reinterpret_cast<std::uintptr_t>(address);
        return value >= lowest_ && value < highest_;
    }

    // Whether the address is in a block, be it live or freed.
    bool knows(const void *address) const;

    const std::map<std::uintptr_t, Block> &live() const { return live_; }
    std::size_t bytes_in_use() const;

private:
    const Block &search(const void *address, std::size_t bytes, const char *name);

    Block recent_;
    std::map<std::uintptr_t, Block> live_;
    std::map<std::uintptr_t, Block> freed_;  // until the space is used again
    std::uintptr_t lowest_ = UINTPTR_MAX;
    std::uintptr_t highest_ = 0;
    std::uint64_t serial_ = 0;
};

}  // namespace rocshmem4py
