// What one process shows to the others: that it is alive, how to wake it, and what it waits for.
#pragma once

#include <atomic>
#include <chrono>
#include <vector>

#include "runtime/job/shared_file.h"

namespace aclsim {

// A counter that threads of any process can sleep on.
class Bell {
public:
    uint32_t rings() const { return rings_; }
    void ring();
    // Returns once it has rung more than `seen` times, or after the time. May return early.
    void sleep(uint32_t seen, std::chrono::microseconds longest);

private:
    std::atomic<uint32_t> rings_, sleepers_;
};

// A wait that has seen nothing change for as long as --patience.
struct Stall {
    static constexpr size_t most_awaited = 64;

    std::atomic<bool> is_published;
    uint32_t changes_seen;
    uint32_t awaited_count;
    FileAddress awaited[most_awaited];
    char parties[8192];  // each field of each Party, ended by a null byte
};

// Memory that another process may map.
struct ExportedMemory {
    std::atomic<uint32_t> serial;  // zero while the entry is free
    int32_t descriptor, card;
    uint64_t offset, size;
};

// An event that several processes hold.
struct ExportedEvent {
    std::atomic<uint32_t> holders;
    std::atomic<uint64_t> recorded, completed, wanted;
    std::atomic<FileAddress> recorder;
};

struct Presence {
    Bell changes;                   // rung for whatever may let a wait go on
    Bell summons;                   // wakes the progress thread
    std::atomic<uint32_t> waiters;  // threads that listen to `changes`, and serve peers meanwhile
    Stall stall;
    ExportedMemory exported_memory[1 << 16];
    ExportedEvent exported_events[1 << 14];
};

class Process {
public:
    static const std::shared_ptr<Process> &self();
    // Null if it has ended.
    static std::shared_ptr<Process> at(FileAddress address);

    Process(FileAddress address, std::shared_ptr<SharedFile> file);

    bool is_alive() const;
    void notify() const;
    // Makes some thread of it look at what its peers need.
    void summon() const;

    const FileAddress address;
    Presence &presence;

private:
    std::shared_ptr<SharedFile> file_;
};

using Processes = std::vector<std::shared_ptr<Process>>;

}  // namespace aclsim
