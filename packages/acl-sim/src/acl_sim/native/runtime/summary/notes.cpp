// The lines of the summary that are not about memory. summary/notes.py reads them.
#include <fcntl.h>
#include <unistd.h>

#include <set>
#include <tuple>

#include "runtime/base/delivery.h"
#include "runtime/base/entry.h"
#include "runtime/base/findings.h"
#include "runtime/base/settings.h"
#include "shapes_only.h"

namespace aclsim {
namespace {

constexpr const char *note_titles[] = {
    "a card would refuse",
    "not modelled:",
    "the host read a value that was not computed, by",
    "a shape depends on values that were not computed, in",
    "a choice was made balanced, in",
    "a fake process group exchanges nothing, in",
};

bool is_new_note(aclsimNoteKind kind, const char *call, const char *call_site, const char *detail) {
    static auto &mutex = *new std::mutex;
    static auto &noted = *new std::set<std::tuple<int, std::string, const char *, std::string>>;
    // A reason quotes shapes, which a loop may change without end.
    std::string reason = detail;
    reason.erase(
        std::remove_if(reason.begin(), reason.end(), [](char c) { return c >= '0' && c <= '9'; }),
        reason.end());
    const std::lock_guard lock(mutex);
    return noted.emplace(kind, call, call_site, reason).second;
}

bool append_note(const std::string &line) {
    if (settings().summary_folder.empty()) return false;
    const std::string path = settings().summary_folder + "/notes";
    const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0) return false;
    const bool is_written = write(file, line.data(), line.size()) == ssize_t(line.size());
    close(file);
    return is_written;
}

}  // namespace

ACL_API void aclsimNote(aclsimNoteKind kind, const char *call, const char *call_site,
                        const char *detail) {
    if (!is_new_note(kind, call, call_site, detail)) return;
    if (append_note(text("[", int(kind), ", ", json_string(call), ", ",
                         json_string(call_site ? call_site : ""), ", ", json_string(detail),
                         "]\n"))) {
        return;
    }
    const std::string message =
        text(note_titles[kind], " ", describe_call(call, call_site), *detail ? ": " : "", detail);
    const bool is_failure =
        kind == ACLSIM_NOTE_NOT_MODELLED || (kind == ACLSIM_NOTE_REFUSED && !settings().lenient);
    is_failure ? report_alone(message) : say_once(message);
}

}  // namespace aclsim
