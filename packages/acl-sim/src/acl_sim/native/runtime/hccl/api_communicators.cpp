// Making and ending communicators, and groups of calls.
#include <cstring>

#include "runtime/api/objects.h"
#include "runtime/base/settings.h"
#include "runtime/hccl/handles.h"

namespace aclsim {
namespace {

// A card would long have run what the simulator has put off, unless a peer is missing.
constexpr int destruction_waits_ms = 3000;

Handles<Communicator> &communicators() {
    static auto &handles = *new Handles<Communicator>("communicator", HCCL_E_PTR, HCCL_E_PTR);
    return handles;
}

std::map<int, int32_t> &collective_options() {
    static auto &options = *new std::map<int, int32_t>;
    return options;
}

struct GroupedCall {
    std::shared_ptr<Operation> operation;
    void *stream;
    bool is_point_to_point;
};

struct Group {
    int depth = 0;
    std::vector<GroupedCall> calls;
};

Group &group_of_this_thread() {
    static auto &groups = *new std::map<std::thread::id, Group>;
    return groups[std::this_thread::get_id()];
}

// Under these faults the operation runs beside its stream, tied to it at one end only.
bool launch_with_planted_fault(const std::shared_ptr<Operation> &operation, Stream &stream) {
    const bool starts_early = planted(Fault::hccl_starts_early, stream.device());
    if (stream.capture || !(starts_early || planted(Fault::hccl_not_awaited, stream.device()))) {
        return false;
    }
    const auto aside = std::make_shared<Queue>(stream.device(), false);
    if (!starts_early) issue_wait(*aside, issue_mark(*stream.queue));
    scheduler().issue(*aside, operation);
    if (starts_early) issue_wait(*stream.queue, issue_mark(*aside));
    scheduler().close_when_idle(*aside);
    return true;
}

void submit_operation(const std::shared_ptr<Operation> &operation, void *handle, Lock &lock) {
    const auto stream = working_stream_at(handle);
    if (stream->device() != operation->communicator->device) {
        fail(HCCL_E_PARA, "the stream is on card ", stream->device(),
             ", but the communicator on card ", operation->communicator->device);
    }
    if (!launch_with_planted_fault(operation, *stream)) submit(*stream, operation, lock);
}

// A communicator has one buffer to send from and one to receive into.
uint64_t communicator_bytes(const CommConfigStart *config) {
    constexpr uint32_t not_set = 0xffffffff;
    if (config && config->hcclBufferSize != not_set && config->hcclBufferSize > 0) {
        return uint64_t{config->hcclBufferSize} << 21;
    }
    const char *chosen = std::getenv("HCCL_BUFFSIZE");
    if (!chosen || !*chosen) return uint64_t{HCCL_COMM_DEFAULT_BUFFSIZE} << 21;
    char *end;
    const uint64_t mebibytes = std::strtoull(chosen, &end, 10);
    if (*end || mebibytes < 1 || mebibytes >= not_set) {
        fail(HCCL_E_PARA, "HCCL_BUFFSIZE is ", chosen, ", but must be a positive number of MiB");
    }
    return mebibytes << 21;
}

void *connect_communicator(const std::shared_ptr<Communicator> &communicator, uint64_t memory_bytes,
                           Lock &lock) {
    communicator->connect(memory_bytes, lock);
    scheduler().share_with_peers(communicator);
    return communicators().add(communicator);
}

int initialise(const char *call, uint32_t size, const char *root_info, uint32_t rank,
               const CommConfigStart *config, void **handle) {
    return enter_hccl(call, [&](Lock &lock) {
        require(root_info && handle, HCCL_E_PTR, "a pointer is null");
        const char *name = config ? config->hcclCommName : "";
        const std::string bounded(name, strnlen(name, COMM_NAME_MAX_LENGTH - 1));
        const uint64_t bytes = communicator_bytes(config);
        *handle = connect_communicator(
            std::make_shared<Communicator>(root_info, size, rank, current_device(), bounded), bytes,
            lock);
    });
}

}  // namespace

std::shared_ptr<Communicator> communicator_at(void *handle) { return communicators().at(handle); }

void launch(std::shared_ptr<Operation> operation, void *stream, bool is_point_to_point,
            Lock &lock) {
    require(stream, HCCL_E_PTR, "the stream is null");
    Group &group = group_of_this_thread();
    if (group.depth == 0) return submit_operation(operation, stream, lock);
    for (const GroupedCall &earlier : group.calls) {
        if (is_point_to_point && earlier.is_point_to_point && earlier.stream == stream &&
            earlier.operation->communicator == operation->communicator) {
            return earlier.operation->merge(*operation);
        }
    }
    group.calls.push_back({std::move(operation), stream, is_point_to_point});
}

ACL_API int aclsimHoldCommunicatorMemory(int device, void **holder) {
    return enter(__func__, [&] {
        *holder =
            new MemoryShare(Resource::communicator_memory, device, communicator_bytes(nullptr));
    });
}

ACL_API void aclsimReleaseCommunicatorMemory(void *holder) {
    enter(__func__, [&] { delete static_cast<MemoryShare *>(holder); });
}

ACL_API int HcclGroupStart() {
    return enter_hccl(__func__, [&] { ++group_of_this_thread().depth; });
}

ACL_API int HcclGroupEnd() {
    return enter_hccl(__func__, [&](Lock &lock) {
        Group &group = group_of_this_thread();
        require(group.depth > 0, HCCL_E_NOT_SUPPORT, "no group has been started");
        if (--group.depth > 0) return;
        for (const GroupedCall &call : std::exchange(group.calls, {})) {
            submit_operation(call.operation, call.stream, lock);
        }
    });
}

ACL_API int HcclGetRootInfo(char *root_info) {
    return enter_hccl(__func__, [&] {
        require(root_info, HCCL_E_PTR, "a pointer is null");
        Communicator::write_root_info(root_info);
    });
}

ACL_API int HcclCommInitRootInfo(uint32_t size, const char *root_info, uint32_t rank,
                                 void **handle) {
    return initialise(__func__, size, root_info, rank, nullptr, handle);
}

ACL_API int HcclCommInitRootInfoConfig(uint32_t size, const char *root_info, uint32_t rank,
                                       const CommConfigStart *config, void **handle) {
    return initialise(__func__, size, root_info, rank, config, handle);
}

ACL_API int HcclCommInitAll(uint32_t size, int32_t *devices, void **handles) {
    return enter_hccl(__func__, [&](Lock &lock) {
        require(devices && handles, HCCL_E_PTR, "a pointer is null");
        char root_info[HCCL_ROOT_INFO_BYTES];
        Communicator::write_root_info(root_info);
        std::vector<std::shared_ptr<Communicator>> ranks;
        for (uint32_t rank = 0; rank < size; ++rank) {
            card_at(devices[rank]);
            ranks.push_back(
                std::make_shared<Communicator>(root_info, size, rank, devices[rank], ""));
        }
        for (uint32_t rank = 0; rank < size; ++rank)
            handles[rank] = connect_communicator(ranks[rank], communicator_bytes(nullptr), lock);
    });
}

ACL_API int HcclCommDestroy(void *handle) {
    return enter_hccl(__func__, [&](Lock &lock) {
        const auto communicator = communicator_at(handle);
        communicators().remove(handle);
        try {
            scheduler().wait_for(communicator->unfinished(), lock,
                                 deadline_after(destruction_waits_ms));
        } catch (const Failure &) {
            communicator->leave();
            throw;
        }
        communicator->leave();
    });
}

ACL_API int HcclGetCommAsyncError(void *handle, int *error) {
    return enter_hccl(__func__, [&] {
        const auto failure = communicator_at(handle)->failure();
        output(error) = failure ? aclsimFail(HCCL_E_REMOTE, failure->c_str()) : HCCL_SUCCESS;
    });
}

ACL_API int HcclGetCommName(void *handle, char *name) {
    return enter_hccl(__func__,
                      [&] { std::strcpy(&output(name), communicator_at(handle)->name.c_str()); });
}

ACL_API int HcclGetRankSize(void *handle, uint32_t *size) {
    return enter_hccl(__func__, [&] { output(size) = communicator_at(handle)->size; });
}

ACL_API int HcclGetRankId(void *handle, uint32_t *rank) {
    return enter_hccl(__func__, [&] { output(rank) = communicator_at(handle)->rank; });
}

ACL_API uint32_t HcclGetCommConfigCapability() { return HCCL_COMM_CONFIG_RESERVED; }

// Reductions here are deterministic whatever is chosen.
ACL_API int HcclSetConfig(int option, int32_t value) {
    return enter_hccl(__func__, [&] { collective_options()[option] = value; });
}

ACL_API int HcclGetConfig(int option, int32_t *value) {
    return enter_hccl(__func__, [&] { output(value) = collective_options()[option]; });
}

}  // namespace aclsim
