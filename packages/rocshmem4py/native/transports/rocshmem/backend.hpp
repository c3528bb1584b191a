// Which of rocSHMEM's host calls this job may make. The library aborts in the others.
#pragma once

#include <strings.h>

#include <cstdlib>
#include <rocshmem/rocshmem.hpp>

namespace rocshmem {

// Chosen only where the headers lack this call, and still have its earlier name.
template <class... None>
BackendType rocshmem_query_backend_type(None... none) {
    return get_backend_type(none...);
}

}  // namespace rocshmem

namespace rocshmem4py {

enum class HostPath {
    mpi_window,  // every call
    ipc,         // no _nbi call, and a barrier completes nothing
    none,        // only allocation, teams, barriers and the stream calls
};

inline const char *backend_name() {
    const rocshmem::BackendType type = rocshmem::rocshmem_query_backend_type();
    if (type == rocshmem::BackendType::IPC_BACKEND) return "IPC";
    return type == rocshmem::BackendType::RO_BACKEND ? "RO" : "GDA";
}

inline HostPath find_host_path(bool started_from_id) {
    const char *with_mpi = std::getenv("ROCSHMEM_UNIQUEID_WITH_MPI");
    const bool id_uses_mpi = with_mpi && (std::atoi(with_mpi) || !strcasecmp(with_mpi, "true"));
    const rocshmem::BackendType type = rocshmem::rocshmem_query_backend_type();
    if (!started_from_id || id_uses_mpi || type == rocshmem::BackendType::RO_BACKEND) {
        return HostPath::mpi_window;
    }
    return type == rocshmem::BackendType::IPC_BACKEND ? HostPath::ipc : HostPath::none;
}

}  // namespace rocshmem4py
