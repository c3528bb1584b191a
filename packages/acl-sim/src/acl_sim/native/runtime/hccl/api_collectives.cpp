// Each collective, as the transfers that one rank makes.
#include <unistd.h>

#include "runtime/base/python.h"
#include "runtime/base/settings.h"
#include "runtime/device/races.h"
#include "runtime/hccl/elements.h"
#include "runtime/hccl/handles.h"

namespace aclsim {
namespace {

constexpr uint64_t most_elements = 0x7ffffffff;
constexpr int no_reduction = HCCL_REDUCE_RESERVED;

// Some elements of a buffer.
struct Part {
    const void *buffer = nullptr;
    uint64_t start = 0, count = 0;
};

// Builds a rank's operation. In a collective each rank exchanges a message with each other one,
// even an empty one, so that a rank that is missing or that disagrees is noticed by all.
class Plan {
public:
    Plan(const char *call, const char *call_site, void *communicator)
        : operation(std::make_shared<Operation>(call, call_site, communicator_at(communicator))),
          rank(operation->communicator->rank),
          size(operation->communicator->size) {
        std::string_view(call).copy(message_.operation, sizeof message_.operation - 1);
    }

    void of_type(const ElementType &type, int reduction = no_reduction) {
        if (reduction != no_reduction && type.size == 8) require_wide_reduction();
        if (const std::string reason = take_refusal(); !reason.empty()) {
            aclsimNote(ACLSIM_NOTE_REFUSED, operation->name(), operation->call_site(),
                       reason.c_str());
            operation->is_refused = !settings().lenient;
        }
        type_ = &type;
        message_.type = type.code;
        message_.reduction = reduction;
    }

    // The count that every rank must give. A call for nothing returns at once, and meets no one.
    bool has_count(uint64_t count) {
        require_modest(count);
        common_count_ = count;
        is_needed = count > 0;
        return is_needed;
    }

    uint32_t with_root(uint32_t root) {
        require_rank(root);
        message_.root = planted(Fault::hccl_root_ignored, device()) ? 0 : root;
        return message_.root;
    }

    // Sends `outgoing(peer)` to each rank, and takes `incoming(peer)` from each.
    template <typename Outgoing, typename Incoming>
    void exchange(Outgoing outgoing, Incoming incoming, bool reduces = false) {
        const Part own = outgoing(rank), kept = incoming(rank);
        if (own.count != kept.count) {
            fail(HCCL_E_PARA, "rank ", rank, " sends itself ", own.count, " elements, but expects ",
                 kept.count);
        }
        operation->copy(address_of(kept), address_of(own), own.count * type_->size);
        for (uint32_t peer = 0; peer < size; ++peer) {
            if (peer == rank) continue;
            add(Operation::Direction::send, peer, outgoing(peer));
            add(reduces ? Operation::Direction::receive_and_reduce : Operation::Direction::receive,
                peer, incoming(peer));
        }
        operation->next_phase();
    }

    void send_or_receive(bool sends, uint32_t peer, Part part, int type) {
        require_rank(peer);
        operation->communicator->require_link_to(peer);
        of_type(type_to_move(type));
        std::snprintf(message_.operation, sizeof message_.operation, "a send or receive");
        is_point_to_point = true;
        add(sends ? Operation::Direction::send : Operation::Direction::receive, peer, part);
    }

    int device() const { return operation->communicator->device; }

    const std::shared_ptr<Operation> operation;
    const uint32_t rank, size;
    bool is_needed = true, is_point_to_point = false;

private:
    static void require_modest(uint64_t count) {
        if (count > most_elements) fail(HCCL_E_PARA, "the count ", count, " is too large");
    }

    void require_wide_reduction() const {
        if (settings().family != "950") return;
        require(!operation->communicator->spans_nodes(), HCCL_E_NOT_SUPPORT,
                "a 950 reduces 64-bit types only within one node");
    }

    void require_rank(uint32_t named) const {
        if (named >= size) fail(HCCL_E_PARA, "there is no rank ", named, " among ", size);
    }

    const char *address_of(Part part) const {
        if (part.count == 0) return nullptr;
        require_modest(part.count);
        require(part.buffer, HCCL_E_PTR, "a buffer is null");
        require(Memory::is_device_address(part.buffer), HCCL_E_PARA, "a buffer is not on a card");
        return static_cast<const char *>(part.buffer) + part.start * type_->size;
    }

    void add(Operation::Direction direction, uint32_t peer, Part part) {
        message_.count = common_count_.value_or(part.count);
        message_.bytes = part.count * type_->size;
        operation->transfer(direction, peer, address_of(part), message_);
    }

    const ElementType *type_ = nullptr;
    Message message_{{}, 0, no_reduction, -1, 0, 0};
    std::optional<uint64_t> common_count_;
};

template <typename Build>
int collective(const char *call, void *communicator, void *stream, Build build) {
    const HandedCall handed;
    return enter_hccl(call, [&](Lock &lock) {
        Plan plan(call, handed.call_site, communicator);
        build(plan);
        if (plan.is_needed) launch(plan.operation, stream, plan.is_point_to_point, lock);
    });
}

// The parts of a buffer, by rank.
auto whole(const void *buffer, uint64_t count) {
    return [=](uint32_t) { return Part{buffer, 0, count}; };
}

auto even_parts(const void *buffer, uint64_t count) {
    return [=](uint32_t peer) { return Part{buffer, peer * count, count}; };
}

auto uneven_parts(const void *buffer, const uint64_t *counts, const uint64_t *starts) {
    require(counts && starts, HCCL_E_PTR, "a list of counts or displacements is null");
    return [=](uint32_t peer) { return Part{buffer, starts[peer], counts[peer]}; };
}

template <typename Parts>
auto only_for(uint32_t chosen, Parts parts) {
    return [=](uint32_t peer) { return peer == chosen ? parts(peer) : Part{}; };
}

template <typename Parts>
auto only_if(bool holds, Parts parts) {
    return [=](uint32_t peer) { return holds ? parts(peer) : Part{}; };
}

void require_apart(const void *sendBuf, const void *recvBuf) {
    require(!sendBuf || sendBuf != recvBuf, HCCL_E_PARA, "sendBuf and recvBuf cannot be the same");
}

void require_same_type(int sendType, int recvType) {
    require(sendType == recvType, HCCL_E_PARA, "sendType and recvType are not equal");
}

}  // namespace

// Each rank reduces one slice and hands it round, so that all get the same bits.
ACL_API int HcclAllReduce(void *sendBuf, void *recvBuf, uint64_t count, int dataType, int op,
                          void *comm, void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        if (!plan.has_count(count)) return;
        plan.of_type(type_to_reduce(dataType, op, false), op);
        const auto slices = [&](const void *buffer) {
            return [&, buffer](uint32_t owner) {
                const uint64_t start = count * owner / plan.size;
                return Part{buffer, start, count * (owner + 1) / plan.size - start};
            };
        };
        const auto own_slice = [&](uint32_t) { return slices(recvBuf)(plan.rank); };
        plan.exchange(slices(sendBuf), own_slice, true);
        plan.exchange(own_slice, slices(recvBuf));
    });
}

ACL_API int HcclReduce(void *sendBuf, void *recvBuf, uint64_t count, int dataType, int op,
                       uint32_t root, void *comm, void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        if (!plan.has_count(count)) return;
        plan.of_type(type_to_reduce(dataType, op, false), op);
        root = plan.with_root(root);
        plan.exchange(only_for(root, whole(sendBuf, count)),
                      only_if(plan.rank == root, whole(recvBuf, count)), true);
    });
}

ACL_API int HcclReduceScatter(void *sendBuf, void *recvBuf, uint64_t recvCount, int dataType,
                              int op, void *comm, void *stream) {
    bool never_arrives = false;
    const int status = collective(__func__, comm, stream, [&](Plan &plan) {
        if (!plan.has_count(recvCount)) return;
        plan.of_type(type_to_reduce(dataType, op, false), op);
        plan.exchange(even_parts(sendBuf, recvCount), whole(recvBuf, recvCount), true);
        never_arrives = planted(Fault::hccl_never_arrives, plan.device()) &&
                        (settings().fault_card >= 0 || plan.rank == plan.size - 1);
        plan.is_needed = !never_arrives;
    });
    while (never_arrives) pause();
    return status;
}

ACL_API int HcclReduceScatterV(void *sendBuf, const uint64_t *sendCounts,
                               const uint64_t *sendDispls, void *recvBuf, uint64_t recvCount,
                               int dataType, int op, void *comm, void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        plan.of_type(type_to_reduce(dataType, op, true), op);
        plan.exchange(uneven_parts(sendBuf, sendCounts, sendDispls), whole(recvBuf, recvCount),
                      true);
    });
}

ACL_API int HcclBroadcast(void *buf, uint64_t count, int dataType, uint32_t root, void *comm,
                          void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        if (!plan.has_count(count)) return;
        plan.of_type(type_to_move(dataType));
        root = plan.with_root(root);
        plan.exchange(only_if(plan.rank == root, whole(buf, count)),
                      only_for(root, whole(buf, count)));
    });
}

ACL_API int HcclScatter(void *sendBuf, void *recvBuf, uint64_t recvCount, int dataType,
                        uint32_t root, void *comm, void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        if (!plan.has_count(recvCount)) return;
        plan.of_type(type_to_move(dataType));
        root = plan.with_root(root);
        plan.exchange(only_if(plan.rank == root, even_parts(sendBuf, recvCount)),
                      only_for(root, whole(recvBuf, recvCount)));
    });
}

ACL_API int HcclAllGather(void *sendBuf, void *recvBuf, uint64_t sendCount, int dataType,
                          void *comm, void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        if (!plan.has_count(sendCount)) return;
        plan.of_type(type_to_move(dataType));
        const bool reverses = planted(Fault::hccl_gather_reversed, plan.device());
        plan.exchange(whole(sendBuf, sendCount), [&](uint32_t peer) {
            return even_parts(recvBuf, sendCount)(reverses ? plan.size - 1 - peer : peer);
        });
    });
}

ACL_API int HcclAllGatherV(void *sendBuf, uint64_t sendCount, void *recvBuf,
                           const uint64_t *recvCounts, const uint64_t *recvDispls, int dataType,
                           void *comm, void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        plan.of_type(type_to_move(dataType));
        plan.exchange(whole(sendBuf, sendCount), uneven_parts(recvBuf, recvCounts, recvDispls));
    });
}

ACL_API int HcclAlltoAll(const void *sendBuf, uint64_t sendCount, int sendType, const void *recvBuf,
                         uint64_t recvCount, int recvType, void *comm, void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        require(sendCount == recvCount, HCCL_E_PARA, "sendCount and recvCount are not equal");
        if (!plan.has_count(sendCount)) return;
        require_same_type(sendType, recvType);
        require_apart(sendBuf, recvBuf);
        plan.of_type(type_to_move(sendType));
        plan.exchange(even_parts(sendBuf, sendCount), even_parts(recvBuf, recvCount));
    });
}

ACL_API int HcclAlltoAllV(const void *sendBuf, const uint64_t *sendCounts, const uint64_t *sdispls,
                          int sendType, const void *recvBuf, const uint64_t *recvCounts,
                          const uint64_t *rdispls, int recvType, void *comm, void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        require_same_type(sendType, recvType);
        require_apart(sendBuf, recvBuf);
        plan.of_type(type_to_move(sendType));
        const std::vector<uint64_t> zeros(plan.size);
        if (planted(Fault::hccl_displacements_ignored, plan.device())) sdispls = zeros.data();
        plan.exchange(uneven_parts(sendBuf, sendCounts, sdispls),
                      uneven_parts(recvBuf, recvCounts, rdispls));
    });
}

// Row r of the matrix holds what rank r sends to each.
ACL_API int HcclAlltoAllVC(const void *sendBuf, const uint64_t *sendCountMatrix, int sendType,
                           const void *recvBuf, int recvType, void *comm, void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        require(sendCountMatrix, HCCL_E_PTR, "the matrix of counts is null");
        require_same_type(sendType, recvType);
        require_apart(sendBuf, recvBuf);
        plan.of_type(type_to_move(sendType));
        const auto packed = [&](const void *buffer, const uint64_t *counts, size_t stride) {
            return [=](uint32_t peer) {
                Part part{buffer, 0, counts[peer * stride]};
                for (uint32_t before = 0; before < peer; ++before)
                    part.start += counts[before * stride];
                return part;
            };
        };
        plan.exchange(packed(sendBuf, sendCountMatrix + plan.rank * plan.size, 1),
                      packed(recvBuf, sendCountMatrix + plan.rank, plan.size));
    });
}

ACL_API int HcclBarrier(void *comm, void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        plan.of_type(type_to_move(HCCL_DATA_TYPE_INT8));
        plan.exchange(whole(nullptr, 0), whole(nullptr, 0));
    });
}

ACL_API int HcclSend(void *sendBuf, uint64_t count, int dataType, uint32_t destRank, void *comm,
                     void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        if (plan.has_count(count))
            plan.send_or_receive(true, destRank, {sendBuf, 0, count}, dataType);
    });
}

ACL_API int HcclRecv(void *recvBuf, uint64_t count, int dataType, uint32_t srcRank, void *comm,
                     void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        if (plan.has_count(count))
            plan.send_or_receive(false, srcRank, {recvBuf, 0, count}, dataType);
    });
}

ACL_API int HcclBatchSendRecv(HcclSendRecvItem *sendRecvInfo, uint32_t itemNum, void *comm,
                              void *stream) {
    return collective(__func__, comm, stream, [&](Plan &plan) {
        require(sendRecvInfo, HCCL_E_PTR, "the list of items is null");
        for (const HcclSendRecvItem *item = sendRecvInfo; item < sendRecvInfo + itemNum; ++item) {
            require(item->sendRecvType == HCCL_SEND || item->sendRecvType == HCCL_RECV, HCCL_E_PARA,
                    "an item neither sends nor receives");
            if (item->count == 0) continue;
            plan.send_or_receive(item->sendRecvType == HCCL_SEND, item->remoteRank,
                                 {item->buf, 0, item->count}, item->dataType);
        }
    });
}

}  // namespace aclsim
