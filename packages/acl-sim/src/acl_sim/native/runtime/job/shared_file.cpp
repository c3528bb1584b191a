#include "runtime/job/shared_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "runtime/base/entry.h"

namespace aclsim {
namespace {

std::vector<int> numbered_entries(const std::string &folder) {
    std::vector<int> numbers;
    DIR *listing = opendir(folder.c_str());
    if (!listing) return numbers;
    while (const dirent *entry = readdir(listing)) {
        if (std::isdigit(entry->d_name[0])) numbers.push_back(std::atoi(entry->d_name));
    }
    closedir(listing);
    return numbers;
}

// A lock between processes that have nothing in common yet: only one socket can bear a name.
class NamedLock {
public:
    explicit NamedLock(const std::string &name)
        : socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
        sockaddr_un address{AF_UNIX, {}};
        name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
        const auto *generic = reinterpret_cast<sockaddr *>(&address);
        while (bind(socket_, generic, sizeof address) != 0 && errno == EADDRINUSE) usleep(500);
    }
    NamedLock(const NamedLock &) = delete;
    ~NamedLock() { close(socket_); }

private:
    int socket_;
};

struct flock lock_on(int byte) {
    struct flock lock{};
    lock.l_type = F_WRLCK;
    lock.l_start = byte;
    lock.l_len = 1;
    return lock;
}

}  // namespace

std::shared_ptr<SharedFile> SharedFile::create(const std::string &name, uint64_t size) {
    const auto file = std::make_shared<SharedFile>(memfd_create(name.c_str(), MFD_CLOEXEC));
    if (file->descriptor < 0 || ftruncate(file->descriptor, size) != 0) {
        fail(ACL_ERROR_RT_MEMORY_ALLOCATION,
             "the host cannot provide shared memory: ", std::strerror(errno));
    }
    return file;
}

std::shared_ptr<SharedFile> SharedFile::open(FileAddress address, const std::string &name) {
    const std::string path =
        "/proc/" + std::to_string(address.pid) + "/fd/" + std::to_string(address.descriptor);
    char target[256] = {};
    if (readlink(path.c_str(), target, sizeof target - 1) < 0) return nullptr;
    if (target != "/memfd:" + name + " (deleted)") return nullptr;
    const int descriptor = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
    return descriptor < 0 ? nullptr : std::make_shared<SharedFile>(descriptor);
}

std::shared_ptr<SharedFile> SharedFile::find_or_create(const std::string &name, uint64_t size) {
    const NamedLock lock(name);
    for (const int pid : numbered_entries("/proc")) {
        for (const int descriptor : numbered_entries(text("/proc/", pid, "/fd"))) {
            if (auto found = open({pid, descriptor}, name)) return found;
        }
    }
    return create(name, size);
}

SharedFile::~SharedFile() {
    if (mapping_) munmap(mapping_, mapped_size_);
    close(descriptor);
}

FileAddress SharedFile::address() const { return {getpid(), descriptor}; }

void SharedFile::grow_to(uint64_t size) const {
    require(fallocate(descriptor, 0, size - 1, 1) == 0, ACL_ERROR_RT_MEMORY_ALLOCATION,
            "the host cannot provide shared memory");
}

void *SharedFile::mapping() {
    if (mapping_) return mapping_;
    mapped_size_ = lseek(descriptor, 0, SEEK_END);
    void *mapped = mmap(nullptr, mapped_size_, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    require(mapped != MAP_FAILED, ACL_ERROR_RT_MEMORY_ALLOCATION,
            "the host cannot map shared memory");
    mapping_ = mapped;
    return mapping_;
}

bool SharedFile::claim(int byte) const {
    struct flock lock = lock_on(byte);
    return fcntl(descriptor, F_SETLK, &lock) == 0;
}

bool SharedFile::is_claimed_by_another_process(int byte) const {
    struct flock lock = lock_on(byte);
    return fcntl(descriptor, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

}  // namespace aclsim
