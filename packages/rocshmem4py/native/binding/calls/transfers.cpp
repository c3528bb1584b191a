// Put, get and put-with-signal, and the calls that order them.
#include "binding/job/job.hpp"
#include "binding/python/fastcall.hpp"

namespace rocshmem4py {
namespace {

// A shorter copy is over before the GIL could change hands.
constexpr std::size_t kCopyWithGil = 64 << 10;

enum class Direction { put, get };

// The checked arguments (dest, source, nelems) and pe.
struct Transfer {
    Transfer(PyObject *const *arguments, PyObject *pe_object)
        : dest(arguments[0], "dest"),
          source(arguments[1], "source"),
          bytes(to_number<std::size_t>(arguments[2], "nelems")),
          pe(to_number<int>(pe_object, "pe")) {}

    Job &checked_job(Direction direction) const {
        Job &job = Job::healthy();
        job.check_pe(pe);
        // An empty tensor has no address.
        if (bytes != 0) check_memory(job, direction);
        if (direction == Direction::put) {
            ++job.stats.puts;
            job.stats.put_bytes += bytes;
        } else {
            ++job.stats.gets;
            job.stats.get_bytes += bytes;
        }
        return job;
    }

    void check_memory(Job &job, Direction direction) const {
        if (direction == Direction::put) {
            job.check_symmetric(dest, bytes, Access::write);
            job.check_local(source, bytes, Access::read);
        } else {
            job.check_symmetric(source, bytes, Access::read);
            job.check_local(dest, bytes, Access::write);
        }
    }

    const Region &local(Direction direction) const {
        return direction == Direction::put ? source : dest;
    }

    bool is_staged(const Job &job, Direction direction) const {
        return job.device && bytes != 0 && local(direction).place == Region::Place::host;
    }

    bool may_wait(const Job &job) const { return !job.transport->direct || bytes > kCopyWithGil; }

    void run(Job &job, Direction direction, bool blocking) const {
        if (bytes == 0) return;
        const WithoutGil released(job, may_wait(job));
        if (direction == Direction::put) {
            if (is_staged(job, direction))
                return job.put_from_host(dest.address, source.address, bytes, pe);
            job.transport->put(dest.address, source.address, bytes, pe, blocking);
        } else {
            if (is_staged(job, direction))
                return job.get_to_host(dest.address, source.address, bytes, pe);
            job.transport->get(dest.address, source.address, bytes, pe, blocking);
        }
    }

    Device *stream_device(const Job &job, Direction direction, Handle stream) const {
        if (is_staged(job, direction)) {
            fail(Cause::type, local(direction).name,
                 " is in host memory, and a stream needs device memory");
        }
        return job.stream_device(stream);
    }

    const Region dest;
    const Region source;
    const std::size_t bytes;
    const int pe;
};

constexpr Parameters kNone{{}, 0};
constexpr Parameters kTransfer{{"dest", "source", "nelems", "pe"}, 4};
constexpr Parameters kTransferOnStream{{"dest", "source", "nelems", "pe", "stream"}, 5};
constexpr Parameters kSignal{{"dest", "source", "nelems", "sig_addr", "signal", "sig_op", "pe"}, 7};
constexpr Parameters kSignalOnStream{
    {"dest", "source", "nelems", "sig_addr", "signal", "sig_op", "pe", "stream"}, 8};

template <Direction direction, bool blocking>
__attribute__((noinline)) PyObject *transfer(PyObject *const *arguments) {
    const Transfer transfer(arguments, arguments[3]);
    transfer.run(transfer.checked_job(direction), direction, blocking);
    Py_RETURN_NONE;
}

// A small put between integer addresses costs less than reading its arguments in full.
template <bool blocking>
PyObject *put_at_a_glance(PyObject *const *arguments) {
    const long dest = small_natural(arguments[0]);
    const long source = small_natural(arguments[1]);
    const long bytes = small_natural(arguments[2]);
    const long pe = small_natural(arguments[3]);
    Job *job = Job::if_plainly_reaches(dest, bytes, pe);
    const bool is_small = bytes > 0 && bytes <= static_cast<long>(kCopyWithGil);
    if (!job || !is_small || !job->is_plainly_local(source, bytes)) {
        return transfer<Direction::put, blocking>(arguments);
    }
    ++job->stats.puts;
    job->stats.put_bytes += bytes;
    job->transport->put(reinterpret_cast<void *>(dest), reinterpret_cast<void *>(source), bytes, pe,
                        blocking);
    Py_RETURN_NONE;
}

template <Direction direction>
PyObject *transfer_on_stream(PyObject *const *arguments) {
    const Transfer transfer(arguments, arguments[3]);
    const Handle stream = to_number<Handle>(arguments[4], "stream");
    Job &job = transfer.checked_job(direction);
    if (Device *device = transfer.stream_device(job, direction, stream)) {
        const auto enqueue = direction == Direction::put ? &Device::put_on : &Device::get_on;
        (device->*enqueue)(stream, transfer.dest.address, transfer.source.address, transfer.bytes,
                           transfer.pe);
    } else {
        transfer.run(job, direction, true);
    }
    Py_RETURN_NONE;
}

template <bool on_stream>
PyObject *put_signal(PyObject *const *arguments) {
    const Transfer put(arguments, arguments[6]);
    const Region signal(arguments[3], "sig_addr");
    const auto value = to_number<std::uint64_t>(arguments[4], "signal");
    const int op = to_number<int>(arguments[5], "sig_op");
    const Handle stream = on_stream ? to_number<Handle>(arguments[7], "stream") : 0;
    if (op != 0 && op != 1) {
        fail(Cause::value, "sig_op ", op,
             " is neither ROCSHMEM_SIGNAL_SET nor ROCSHMEM_SIGNAL_ADD");
    }
    Job &job = put.checked_job(Direction::put);
    job.check_word(signal, Element::of<std::uint64_t>(), Access::write);

    if (Device *device = on_stream ? put.stream_device(job, Direction::put, stream) : nullptr) {
        device->put_signal_on(stream, put.dest.address, put.source.address, put.bytes,
                              signal.address, value, op, put.pe);
        Py_RETURN_NONE;
    }
    const Atomic update = op == 0 ? kSignalSet : kSignalAdd;
    {
        const WithoutGil released(job, put.may_wait(job));
        if (put.is_staged(job, Direction::put)) {
            job.put_from_host(put.dest.address, put.source.address, put.bytes, put.pe);
            job.transport->signal(update, signal.address, value, put.pe);
        } else {
            job.transport->put_signal(put.dest.address, put.source.address, put.bytes, update,
                                      signal.address, value, put.pe);
        }
    }
    Py_RETURN_NONE;
}

template <void (Transport::*order)()>
PyObject *ordering(PyObject *const *) {
    Job &job = Job::healthy();
    if (job.transport->direct) {
        std::atomic_thread_fence(std::memory_order_seq_cst);
    } else {
        const WithoutGil released(job);
        (job.transport.get()->*order)();
    }
    Py_RETURN_NONE;
}

}  // namespace

void define_transfers(PyObject *module) {
    define<kTransfer, put_at_a_glance<true>>(
        module, "rocshmem_putmem", "Copy nelems bytes from source to the symmetric dest on pe.");
    define<kTransfer, transfer<Direction::get, true>>(
        module, "rocshmem_getmem", "Copy nelems bytes from the symmetric source on pe to dest.");
    define<kTransfer, put_at_a_glance<false>>(
        module, "rocshmem_putmem_nbi", "Start a put. Leave source alone until rocshmem_quiet.");
    define<kTransfer, transfer<Direction::get, false>>(
        module, "rocshmem_getmem_nbi", "Start a get. dest is valid after rocshmem_quiet.");
    define<kTransferOnStream, transfer_on_stream<Direction::put>>(
        module, "rocshmem_putmem_on_stream", "Put, in the order of the stream.");
    define<kTransferOnStream, transfer_on_stream<Direction::get>>(
        module, "rocshmem_getmem_on_stream", "Get, in the order of the stream.");
    define<kSignal, put_signal<false>>(
        module, "rocshmem_putmem_signal",
        "Put, then set or add to the uint64 signal on pe. Who sees the signal sees the data.");
    define<kSignalOnStream, put_signal<true>>(module, "rocshmem_putmem_signal_on_stream",
                                              "Put with a signal, in the order of the stream.");
    define<kNone, ordering<&Transport::fence>>(
        module, "rocshmem_fence", "Deliver earlier puts and atomics to each PE before later ones.");
    define<kNone, ordering<&Transport::quiet>>(module, "rocshmem_quiet",
                                               "Complete every operation that this PE has issued.");
}

}  // namespace rocshmem4py
