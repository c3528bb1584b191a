// The MPI library that mpi4py has loaded, reached without its headers so that one build serves
// MPICH and Open MPI. A handle is an int in one and a pointer in the other; on x86-64 and aarch64
// both travel in one zeroed, little-endian word.
#pragma once

#include <dlfcn.h>

#include "interface/transport.hpp"

namespace rocshmem4py {

class MpiLibrary {
public:
    // Larger than any library's MPI_Status.
    struct Status {
        std::uint64_t words[8];
    };

    template <class... Arguments>
    class Function {
    public:
        Function(const MpiLibrary *library, const char *name)
            : library_(library), name_(name), address_(library->find(name)) {}

        // Returns MPI's code.
        int unchecked(Arguments... arguments) const {
            return reinterpret_cast<int (*)(Arguments...)>(address_)(arguments...);
        }

        void operator()(Arguments... arguments) const {
            if (const int code = unchecked(arguments...)) library_->report(name_, code);
        }

    private:
        const MpiLibrary *library_;
        const char *name_;
        void *address_;
    };

    explicit MpiLibrary(const std::string &path) : module_(dlopen(path.c_str(), RTLD_NOW)) {}

private:
    using H = Handle;
    using Offset = std::ptrdiff_t;

    void *find(const char *name) const {
        // The global scope comes first, as it does for mpi4py's own calls and for profilers.
        void *address = dlsym(RTLD_DEFAULT, name);
        if (!address && module_) address = dlsym(module_, name);
        if (!address)
            fail(Cause::runtime, "the MPI library has no ", name, ": it must offer MPI 3");
        return address;
    }

    [[noreturn]] void report(const char *name, int code) const {
        char message[4096] = "";
        int length = 0;
        error_string.unchecked(code, message, &length);
        fail(Cause::runtime, name, " failed: ", std::string(message));
    }

    void *module_;

public:
    Function<int, char *, int *> error_string{this, "MPI_Error_string"};
    Function<H, int> abort{this, "MPI_Abort"};
    Function<H *> comm_free{this, "MPI_Comm_free"};
    Function<const void *, int, H, int, int, H, H *> isend{this, "MPI_Isend"};
    Function<void *, int, H, int, int, H, H *> irecv{this, "MPI_Irecv"};
    Function<void *, int, H, int, int, H, Status *> recv{this, "MPI_Recv"};
    Function<int, int, H, int *, Status *> iprobe{this, "MPI_Iprobe"};
    Function<H *, int *, Status *> test{this, "MPI_Test"};
    Function<H *> request_free{this, "MPI_Request_free"};
    Function<void *, Offset, int, H, H, H *> win_create{this, "MPI_Win_create"};
    Function<Offset, int, H, H, void *, H *> win_allocate{this, "MPI_Win_allocate"};
    Function<const void *, int, H, void *, int, H, H> allgather{this, "MPI_Allgather"};
    Function<H, H> win_set_errhandler{this, "MPI_Win_set_errhandler"};
    Function<int, H> win_lock_all{this, "MPI_Win_lock_all"};
    Function<H> win_unlock_all{this, "MPI_Win_unlock_all"};
    Function<int, H> win_flush{this, "MPI_Win_flush"};
    Function<H> win_sync{this, "MPI_Win_sync"};
    Function<H *> win_free{this, "MPI_Win_free"};
    Function<const void *, int, H, int, Offset, int, H, H, H *> rput{this, "MPI_Rput"};
    Function<void *, int, H, int, Offset, int, H, H, H *> rget{this, "MPI_Rget"};
    Function<const void *, int, H, void *, int, H, int, Offset, int, H, H, H, H *> rget_accumulate{
        this, "MPI_Rget_accumulate"};
    Function<const void *, const void *, void *, H, int, Offset, H> compare_and_swap{
        this, "MPI_Compare_and_swap"};
};

}  // namespace rocshmem4py
