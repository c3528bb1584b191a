#include "runtime/base/delivery.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <utility>
#include <vector>

namespace aclsim {
namespace {

constexpr int findings_status = 66;  // as in launch.py

std::pair<dev_t, ino_t> file_behind(int descriptor) {
    struct stat status{};
    fstat(descriptor, &status);
    return {status.st_dev, status.st_ino};
}

std::string collector_path() {
    const char *path = std::getenv("ACL_SIM_FINDINGS");
    return path ? path : "";
}

int open_collector() { return open(collector_path().c_str(), O_WRONLY | O_APPEND | O_CLOEXEC); }

bool write_line(int file, const std::string &line) {
    return write(file, line.data(), line.size()) == static_cast<ssize_t>(line.size());
}

// Opened when the library loads: a process that then changes its user may not open the path.
struct EarlyCollector {
    std::string path = collector_path();
    int descriptor = open_collector();
    std::pair<dev_t, ino_t> file = file_behind(descriptor);

    bool is_current() const { return path == collector_path() && file == file_behind(descriptor); }
} const &early_collector = *new EarlyCollector;

struct PrintedFinding {
    std::string text;
    pid_t process = getpid();
    std::pair<dev_t, ino_t> file = file_behind(STDERR_FILENO);
};

std::vector<PrintedFinding> &printed_findings = *new std::vector<PrintedFinding>;

void end_with_findings(int status, void *) {
    size_t count = 0;
    for (const PrintedFinding &finding : printed_findings) {
        if (finding.process != getpid()) continue;
        ++count;
        // A test runner or a notebook had taken standard error, and may not have shown it.
        if (finding.file != file_behind(STDERR_FILENO)) {
            std::fprintf(stderr, "acl-sim: %s\n", finding.text.c_str());
        }
    }
    if (count == 0) return;
    std::fprintf(stderr, "acl-sim: findings in this process: %zu\n", count);
    if (status == 0) std::exit(findings_status);  // glibc goes on with the other handlers
}

void watch_the_exit() {
    Dl_info library{};
    dladdr(reinterpret_cast<void *>(end_with_findings), &library);
    dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);  // it holds the handler
    on_exit(end_with_findings, nullptr);
}

}  // namespace

bool send_to_collector(const std::string &line) {
    const int file = open_collector();
    if (file < 0) {
        const bool is_gone = errno == ENOENT;
        return !is_gone && early_collector.is_current() &&
               write_line(early_collector.descriptor, line);
    }
    const bool is_sent = write_line(file, line);
    close(file);
    return is_sent;
}

void report_alone(const std::string &text) {
    std::fprintf(stderr, "acl-sim: %s\n", text.c_str());
    if (printed_findings.empty()) watch_the_exit();
    printed_findings.push_back({text});
}

}  // namespace aclsim
