// Python's functions are looked up, so that C programs can link the runtime too.
#include "runtime/base/python.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <map>
#include <string_view>
#include <unordered_map>

#include "runtime/base/entry.h"
#include "runtime/base/findings.h"
#include "runtime/base/settings.h"
#include "shapes_only.h"

namespace aclsim {
namespace {

constexpr int most_user_frames = 4;
// torch_npu drops what is in its queue after an error, so an expected call may never come.
constexpr std::chrono::seconds longest_hand_over{2};

#define PYTHON_FUNCTION(result, name, ...) \
    result (*name)(__VA_ARGS__) = reinterpret_cast<decltype(name)>(dlsym(RTLD_DEFAULT, #name))

struct Python {
    PYTHON_FUNCTION(int, Py_IsInitialized, void);
    PYTHON_FUNCTION(void *, PyGILState_GetThisThreadState, void);
    PYTHON_FUNCTION(int, PyGILState_Check, void);
    PYTHON_FUNCTION(int, PyGILState_Ensure, void);
    PYTHON_FUNCTION(void, PyGILState_Release, int);
    PYTHON_FUNCTION(void *, PyEval_SaveThread, void);
    PYTHON_FUNCTION(void, PyEval_RestoreThread, void *);
    PYTHON_FUNCTION(int, PyGC_Disable, void);
    PYTHON_FUNCTION(int, PyGC_Enable, void);
    PYTHON_FUNCTION(void *, PyThreadState_GetFrame, void *);
    PYTHON_FUNCTION(void *, PyFrame_GetBack, void *);
    PYTHON_FUNCTION(void *, PyFrame_GetCode, void *);
    PYTHON_FUNCTION(int, PyFrame_GetLineNumber, void *);
    PYTHON_FUNCTION(void *, PyUnicode_InternFromString, const char *);
    PYTHON_FUNCTION(void *, PyObject_GetAttr, void *, void *);
    PYTHON_FUNCTION(void *, PyObject_GetAttrString, void *, const char *);
    PYTHON_FUNCTION(long, PyLong_AsLong, void *);
    PYTHON_FUNCTION(void *, PyWeakref_NewRef, void *, void *);
    PYTHON_FUNCTION(void *, PyWeakref_GetObject, void *);
    PYTHON_FUNCTION(const char *, PyUnicode_AsUTF8, void *);
    PYTHON_FUNCTION(void, PyErr_Clear, void);
    PYTHON_FUNCTION(void, Py_DecRef, void *);
    void *f_lasti = nullptr;

    bool is_running() const { return Py_IsInitialized && Py_IsInitialized(); }
};

Python &python() {
    static Python functions;
    return functions;
}

bool belongs_to_the_stack(std::string_view file) {
    const auto starts_with = [&](std::string_view start) {
        return file.substr(0, start.size()) == start;
    };
    const auto &folders = settings().stack_folders;
    return starts_with("<frozen ") || std::any_of(folders.begin(), folders.end(), starts_with);
}

// What is known of a code object. Finding a line takes a scan of its table, so each is found once.
struct Source {
    // Weak, since compiled functions and their tensors live as long as their code does.
    void *reference = nullptr;
    const char *users_file = nullptr;
    std::unordered_map<long, const char *> line_at_offset;
};

const char *users_file_of(void *code) {
    Python &api = python();
    void *name = api.PyObject_GetAttrString(code, "co_filename");
    const char *file = name ? api.PyUnicode_AsUTF8(name) : nullptr;
    if (!file) api.PyErr_Clear();
    const char *kept = file && !belongs_to_the_stack(file) ? intern(file) : nullptr;
    api.Py_DecRef(name);
    return kept;
}

// The GIL guards this table, and that of user_site.
Source &source_of(void *frame) {
    static auto &sources = *new std::unordered_map<void *, Source>;
    Python &api = python();
    void *code = api.PyFrame_GetCode(frame);
    Source &source = sources[code];
    if (!source.reference || api.PyWeakref_GetObject(source.reference) != code) {
        api.Py_DecRef(source.reference);  // to earlier code at this address
        source = {api.PyWeakref_NewRef(code, nullptr), users_file_of(code), {}};
    }
    api.Py_DecRef(code);
    return source;
}

// "script.py:7", or null if the frame is not the user's.
const char *user_line(void *frame) {
    Source &source = source_of(frame);
    if (!source.users_file) return nullptr;
    Python &api = python();
    if (!api.f_lasti) api.f_lasti = api.PyUnicode_InternFromString("f_lasti");
    void *offset = api.PyObject_GetAttr(frame, api.f_lasti);
    const char *&line = source.line_at_offset[api.PyLong_AsLong(offset)];
    api.Py_DecRef(offset);
    if (!line) line = intern(text(source.users_file, ':', api.PyFrame_GetLineNumber(frame)));
    return line;
}

// The user's innermost lines, one below the other. Null if there are none.
const char *user_site(void *thread) {
    using Lines = std::array<const char *, most_user_frames>;
    static auto &sites = *new std::map<Lines, const char *>;
    Lines lines{};
    int count = 0;
    for (void *frame = python().PyThreadState_GetFrame(thread); frame;) {
        if (const char *line = user_line(frame)) lines[count++] = line;
        void *caller = count < most_user_frames ? python().PyFrame_GetBack(frame) : nullptr;
        python().Py_DecRef(frame);
        frame = caller;
    }
    if (count == 0) return nullptr;
    const char *&site = sites[lines];
    if (!site) {
        std::string joined = lines[0];
        for (int index = 1; index < count; ++index) joined += text('\n', lines[index]);
        site = intern(joined);
    }
    return site;
}

struct HandOver {
    std::mutex mutex;
    std::condition_variable made;
    bool is_expected = false;
    const char *call_site = nullptr;
    bool copies_floats = false;
};

thread_local bool thread_copies_floats = false;
thread_local const char *backward_site = nullptr;
std::atomic<const char *> queued_site = nullptr;

const char *site_without_frames() { return backward_site ? backward_site : queued_site.load(); }

bool hands_calls_over() { return settings().check || settings().shapes_only; }

HandOver &hand_over() {
    static HandOver &instance = *new HandOver;
    return instance;
}

}  // namespace

bool may_take_the_gil() {
    return !python().Py_IsInitialized ||
           (python().is_running() && python().PyGILState_GetThisThreadState());
}

WithoutGil::WithoutGil() {
    if (python().is_running() && python().PyGILState_Check()) {
        thread_state_ = python().PyEval_SaveThread();
    }
}

WithoutGil::~WithoutGil() {
    if (thread_state_) python().PyEval_RestoreThread(thread_state_);
}

HandedCall::HandedCall() : call_site(aclsimCallSite()), copies_floats(thread_copies_floats) {
    if (!hands_calls_over() || call_site) return;
    const std::lock_guard lock(hand_over().mutex);
    if (!hand_over().is_expected) return;
    call_site = hand_over().call_site;
    copies_floats = hand_over().copies_floats;
}

HandedCall::~HandedCall() {
    if (!hands_calls_over()) return;
    const std::lock_guard lock(hand_over().mutex);
    hand_over().is_expected = false;
    hand_over().made.notify_all();
}

ACL_API void aclsimSetQueuedSite(const char *call_site) { queued_site = call_site; }

ACL_API void aclsimExpectCall() {
    queued_site = nullptr;
    const char *call_site = aclsimCallSite();
    const std::lock_guard lock(hand_over().mutex);
    hand_over().is_expected = true;
    hand_over().call_site = call_site;
    hand_over().copies_floats = thread_copies_floats;
}

bool copies_floats() { return thread_copies_floats; }

ACL_API void aclsimSetCopiesFloats(int copies_floats) { thread_copies_floats = copies_floats; }

ACL_API void aclsimSetBackwardSite(const char *call_site) { backward_site = call_site; }

ACL_API void aclsimAwaitCall() {
    std::unique_lock lock(hand_over().mutex);
    hand_over().made.wait_for(lock, longest_hand_over, [] { return !hand_over().is_expected; });
    hand_over().is_expected = false;
}

// It takes the GIL, so it must be called before the runtime's lock is taken.
ACL_API const char *aclsimCallSite() {
    if (!settings().needs_call_sites || !python().is_running()) return nullptr;
    void *thread = python().PyGILState_GetThisThreadState();
    if (!thread) return site_without_frames();
    const int gil = python().PyGILState_Ensure();
    // A page fault can bring us here from the middle of anything, where no finaliser may run.
    const bool was_collecting = python().PyGC_Disable();
    const char *site = user_site(thread);
    if (was_collecting) python().PyGC_Enable();
    python().PyGILState_Release(gil);
    return site ? site : site_without_frames();
}

}  // namespace aclsim
