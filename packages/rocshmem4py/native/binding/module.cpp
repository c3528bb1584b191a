// rocshmem4py._core. Names with an underscore are for the Python half of the package.
#include <dlfcn.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "binding/calls/collectives.hpp"
#include "binding/calls/heap.hpp"
#include "binding/calls/teams.hpp"
#include "binding/python/fastcall.hpp"

namespace py = pybind11;
using namespace py::literals;

namespace rocshmem4py {
namespace {

// Arguments arrive as handles, because pybind11's own refusals do not say which one was wrong.
using Any = py::handle;

std::size_t size_of(Any object, const char *name) {
    return to_number<std::size_t>(object.ptr(), name);
}
int int_of(Any object, const char *name) { return to_number<int>(object.ptr(), name); }
Handle handle_of(Any object, const char *name) { return to_number<Handle>(object.ptr(), name); }
Region region_of(Any object, const char *name) { return Region(object.ptr(), name); }
std::uintptr_t number_of(void *address) { return reinterpret_cast<std::uintptr_t>(address); }

struct TeamConfig {
    int num_contexts = 0;
};

const Plugin *load_plugin(const std::string &path) {
    void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void *entry = library ? dlsym(library, "rocshmem4py_plugin") : nullptr;
    if (!entry) fail(Cause::runtime, "cannot load the transport: ", dlerror());
    return reinterpret_cast<decltype(&rocshmem4py_plugin)>(entry)();
}

void define_lifecycle(py::module_ &module) {
    py::class_<Plugin, std::unique_ptr<Plugin, py::nodelete>>(module, "_Plugin")
        .def_readonly("version", &Plugin::version)
        .def("start",
             [](const Plugin &plugin, int rank, int size, std::size_t heap_bytes,
                const py::bytes &address, std::map<std::string, Handle> handles) {
                 if (size > kMaxPes) fail(Cause::rank, "a job can have at most ", kMaxPes, " PEs");
                 Job::start(plugin,
                            {rank, size, heap_bytes, address, std::move(handles), check_signals});
             })
        .def("unique_id", [](const Plugin &plugin) { return py::bytes(plugin.unique_id()); })
        .def("select_device",
             [](const Plugin &plugin, int index) { return plugin.select_device(index); })
        .def("synchronize", [](const Plugin &plugin) {
            const auto released = release_gil();
            plugin.synchronize();
        });
    module.def("_load_plugin", load_plugin, py::return_value_policy::reference);
    module.def("_is_running", Job::is_running);
    module.def("_finalize", Job::finalize);
    module.def("_abandon", [] { Job::leave(Departure::raised); });
    module.def("_before_exit",
               [](bool raised) { Job::before_exit(raised ? Departure::raised : Departure::left); });
    module.def("_global_exit", [](Any status) {
        const int code = int_of(status, "status");
        Job::current().transport->global_exit(code);
    });
}

void define_queries(py::module_ &module) {
    module.def(
        "backend",
        []() -> const char * {
            Device *device = Job::current().device;
            return device ? device->backend() : nullptr;
        },
        "The backend that rocSHMEM chose: 'IPC', 'GDA' or 'RO'. None on a host transport.");
    module.def(
        "rocshmem_my_pe", [] { return Job::current().transport->rank; }, "The rank of this PE.");
    module.def(
        "rocshmem_n_pes", [] { return Job::current().transport->size; }, "The number of PEs.");
    module.def(
        "rocshmem_query_thread",
        [] {
            constexpr int kSerialized = 3;
            Device *device = Job::current().device;
            return device ? device->thread_level() : kSerialized;
        },
        "The level of thread support, as rocSHMEM numbers it.");
    module.def(
        "rocshmem_get_device_ctx",
        [] { return Job::current().require_device("rocshmem_get_device_ctx").context(); },
        "The address of the default device context. Needs a GPU.");
    module.def(
        "rocshmem_hipmodule_init",
        [](Any hip_module, Any stream) {
            const Handle loaded = handle_of(hip_module, "module");
            const Handle queue = handle_of(stream, "stream");
            return Job::current()
                .require_device("rocshmem_hipmodule_init")
                .init_module(loaded, queue);
        },
        "module"_a, "stream"_a = 0, "Give a HIP module the device context. Needs a GPU.");
    module.def(
        "rocshmem_dump_stats",
        [] {
            const Job &job = Job::current();
            const Stats &stats = job.stats;
            py::print(text("PE ", job.transport->rank, ": puts=", stats.puts,
                           " put_bytes=", stats.put_bytes, " gets=", stats.gets,
                           " get_bytes=", stats.get_bytes, " atomics=", stats.atomics,
                           " waits=", stats.waits, " collectives=", stats.collectives));
            if (job.device) job.device->dump_stats();
        },
        "Print this PE's counts of operations.");
    module.def(
        "rocshmem_reset_stats",
        [] {
            Job &job = Job::current();
            job.stats = {};
            if (job.device) job.device->reset_stats();
        },
        "Set this PE's counts of operations to zero.");
}

void define_heap(py::module_ &module) {
    module.def(
        "rocshmem_malloc",
        [](Any size) { return number_of(allocate(size_of(size, "size"), std::nullopt, false)); },
        "size"_a, "Collectively allocate size bytes of the symmetric heap.");
    module.def(
        "rocshmem_calloc",
        [](Any count, Any size) {
            std::size_t bytes = 0;
            if (__builtin_mul_overflow(size_of(count, "count"), size_of(size, "size"), &bytes)) {
                fail(Cause::heap, "count times size is more than any symmetric heap holds");
            }
            return number_of(allocate(bytes, std::nullopt, true));
        },
        "count"_a, "size"_a, "Collectively allocate count * size bytes, all zero.");
    module.def(
        "rocshmem_align",
        [](Any alignment, Any size) {
            return number_of(
                allocate(size_of(size, "size"), size_of(alignment, "alignment"), false));
        },
        "alignment"_a, "size"_a, "Collectively allocate size bytes at a multiple of alignment.");
    module.def(
        "rocshmem_free", [](Any ptr) { release(region_of(ptr, "ptr")); }, "ptr"_a,
        "Collectively free a symmetric allocation.");
    module.def(
        "rocshmem_ptr",
        [](Any dest, Any pe) {
            const Region region = region_of(dest, "dest");
            const int peer = int_of(pe, "pe");
            Job &job = Job::current();
            job.check_pe(peer);
            job.check_symmetric(region, 0, Access::read);
            return number_of(job.transport->peer_address(region.address, peer));
        },
        "dest"_a, "pe"_a, "Where this PE can load and store dest of pe, or 0 if it cannot.");
    module.def(
        "rocshmem_buffer_register",
        [](Any addr, Any length) {
            const Region region = region_of(addr, "addr");
            const std::size_t bytes = size_of(length, "length");
            region.require_bytes(bytes);
            return Job::current().transport->register_buffer(region.address, bytes);
        },
        "addr"_a, "length"_a, "Register memory outside the heap. Returns 0 on success.");
    module.def(
        "rocshmem_buffer_unregister",
        [](Any addr) {
            const Region region = region_of(addr, "addr");
            return Job::current().transport->unregister_buffer(region.address);
        },
        "addr"_a, "Undo a registration. Returns 0 on success.");
    module.def(
        "rocshmem_buffer_unregister_all", [] { Job::current().transport->unregister_buffers(); },
        "Undo every registration.");
    module.def("_describe", [](Any array, const std::string &name) {
        const Region region = region_of(array, name.c_str());
        if (region.bytes == Region::kUnbounded) {
            refuse_type(array.ptr(), region.name, "an array, a tensor or a SymmetricBuffer");
        }
        return py::make_tuple(region.bytes, region.element.name());
    });
}

void define_teams(py::module_ &module) {
    py::class_<TeamConfig>(module, "TeamConfig", "Settings for rocshmem_team_split_strided.")
        .def(py::init<>())
        .def_readwrite("num_contexts", &TeamConfig::num_contexts);
    module.def("_split", [](Any parent, Any start, Any stride, Any size, Any config, Any mask) {
        if (!config.is_none() && !py::isinstance<TeamConfig>(config)) {
            refuse_type(config.ptr(), "config", "a TeamConfig or None");
        }
        const int *contexts =
            config.is_none() ? nullptr : &config.cast<TeamConfig &>().num_contexts;
        return split_team(handle_of(parent, "parent"),
                          {int_of(start, "start"), int_of(stride, "stride"), int_of(size, "size"),
                           contexts, to_number<long>(mask.ptr(), "mask")});
    });
    module.def("_destroy", [](Any team) { destroy_team(handle_of(team, "team")); });
    module.def(
        "rocshmem_team_my_pe", [](Any team) { return team_my_pe(handle_of(team, "team")); },
        "team"_a, "The rank of this PE in the team, or -1.");
    module.def(
        "rocshmem_team_n_pes", [](Any team) { return team_n_pes(handle_of(team, "team")); },
        "team"_a, "The size of the team, or -1.");
    module.def(
        "rocshmem_team_translate_pe",
        [](Any from, Any pe, Any to) {
            return translate_pe(handle_of(from, "src_team"), int_of(pe, "src_pe"),
                                handle_of(to, "dest_team"));
        },
        "src_team"_a, "src_pe"_a, "dest_team"_a, "The rank of a PE in another team, or -1.");
}

// Each collective has a blocking form and a stream form, which takes one more argument.
template <class... Queue>
void broadcast_bytes(Any team, Any dest, Any source, Any nbytes, Any root, Queue... stream) {
    broadcast(handle_of(team, "team"), region_of(dest, "dest"), region_of(source, "source"),
              size_of(nbytes, "nbytes"), int_of(root, "pe_root"),
              Stream{handle_of(stream, "stream")...});
}

template <class... Queue>
void alltoall_bytes(Any team, Any dest, Any source, Any bytes_per_pe, Queue... stream) {
    alltoall(handle_of(team, "team"), region_of(dest, "dest"), region_of(source, "source"),
             size_of(bytes_per_pe, "bytes_per_pe"), Stream{handle_of(stream, "stream")...});
}

void define_collectives(py::module_ &module) {
    const auto blocking_broadcast = &broadcast_bytes<>;
    const auto blocking_alltoall = &alltoall_bytes<>;
    const auto queued_broadcast = &broadcast_bytes<Any>;
    const auto queued_alltoall = &alltoall_bytes<Any>;
    module.def("rocshmem_broadcastmem", blocking_broadcast, "team"_a, "dest"_a, "source"_a,
               "nbytes"_a, "pe_root"_a, "Copy the root's source to dest on every PE of the team.");
    module.def("rocshmem_broadcastmem_on_stream", queued_broadcast, "team"_a, "dest"_a, "source"_a,
               "nbytes"_a, "pe_root"_a, "stream"_a, "Broadcast, in the order of the stream.");
    module.def("rocshmem_alltoallmem", blocking_alltoall, "team"_a, "dest"_a, "source"_a,
               "bytes_per_pe"_a, "Send block j of source on PE i to block i of dest on PE j.");
    module.def("rocshmem_alltoallmem_on_stream", queued_alltoall, "team"_a, "dest"_a, "source"_a,
               "bytes_per_pe"_a, "stream"_a, "Alltoall, in the order of the stream.");
    module.def(
        "rocshmem_fcollectmem",
        [](Any team, Any dest, Any source, Any bytes_per_pe) {
            fcollect(handle_of(team, "team"), region_of(dest, "dest"), region_of(source, "source"),
                     size_of(bytes_per_pe, "bytes_per_pe"));
        },
        "team"_a, "dest"_a, "source"_a, "bytes_per_pe"_a,
        "Send source on PE i to block i of dest on every PE of the team.");
    module.def("_reduce", [](Any team, Any dest, Any source, Any op) {
        if (!py::isinstance<py::str>(op)) refuse_type(op.ptr(), "op", "a string such as 'sum'");
        reduce(handle_of(team, "team"), region_of(dest, "dest"), region_of(source, "source"),
               op.cast<std::string>());
    });
}

constexpr std::pair<const char *, int> kConstants[] = {
    {"ROCSHMEM_SUCCESS", 0},
    {"ROCSHMEM_TEAM_WORLD", kTeamWorld},
    {"ROCSHMEM_TEAM_INVALID", kTeamInvalid},
    {"ROCSHMEM_SIGNAL_SET", 0},
    {"ROCSHMEM_SIGNAL_ADD", 1},
    {"ROCSHMEM_CMP_EQ", 0},
    {"ROCSHMEM_CMP_NE", 1},
    {"ROCSHMEM_CMP_GT", 2},
    {"ROCSHMEM_CMP_GE", 3},
    {"ROCSHMEM_CMP_LT", 4},
    {"ROCSHMEM_CMP_LE", 5},
};

}  // namespace
}  // namespace rocshmem4py

PYBIND11_MODULE(_core, module) {
    using namespace rocshmem4py;
    py::register_local_exception_translator([](std::exception_ptr thrown) {
        try {
            std::rethrow_exception(thrown);
        } catch (const Error &error) {
            set_python_error(error);
        } catch (const PythonError &) {
        }
    });
    add_exception_classes(module.ptr());
    add_memory_type(module.ptr());
    for (const auto &[name, value] : kConstants) module.attr(name) = value;

    define_lifecycle(module);
    define_queries(module);
    define_heap(module);
    define_teams(module);
    define_collectives(module);
    define_atomics(module.ptr());
    define_waits(module.ptr());
    define_transfers(module.ptr());
    define_barriers(module.ptr());
}
