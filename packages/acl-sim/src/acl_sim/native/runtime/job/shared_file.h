// Memory that processes share. It has no name in any file system, so nothing can outlive them:
// another process opens it through /proc.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace aclsim {

struct FileAddress {
    int32_t pid;
    int32_t descriptor;
};

class SharedFile {
public:
    static std::shared_ptr<SharedFile> create(const std::string &name, uint64_t size);
    // Null if that process is gone, or if the descriptor is no longer a file of that name.
    static std::shared_ptr<SharedFile> open(FileAddress address, const std::string &name);
    // The file of that name in any process, or a new one.
    static std::shared_ptr<SharedFile> find_or_create(const std::string &name, uint64_t size);

    explicit SharedFile(int descriptor) : descriptor(descriptor) {}
    SharedFile(const SharedFile &) = delete;
    ~SharedFile();

    FileAddress address() const;
    // Before its first use. Other processes may be doing the same.
    void grow_to(uint64_t size) const;
    // The file, as an object whose bytes start as zeros.
    template <typename Layout>
    Layout &as() {
        return *static_cast<Layout *>(mapping());
    }

    // A claim is a lock on one byte. The kernel drops it when its process ends, however it ends.
    bool claim(int byte) const;
    bool is_claimed_by_another_process(int byte) const;

    const int descriptor;

private:
    void *mapping();

    void *mapping_ = nullptr;
    uint64_t mapped_size_ = 0;
};

}  // namespace aclsim
