"""Plants faults in the transports and the stand-in, and shows that the suite catches each."""

import sys
import tempfile
from pathlib import Path

from variants import DEVICE_LIBRARY, NATIVE, TRANSPORT, StandIn, build_variant

from accel_testkit.mutants import Mutant, run_mutants

SHM = NATIVE / "transports/shm.cpp"
ADD = "return __atomic_fetch_add(word, value, kOrder);"
COMPARE_SWAP = "__atomic_compare_exchange_n(word, &cond, value, false, kOrder, kOrder);"
PUT = "std::memmove(on(pe, dest), source, bytes);"
QUIET = "  void quiet() override"

# name: the area that must catch it, the source, and what replaces that.
# The races sleep in their gap, so that they also strike where a PE must wait for a free core.
SHM_FAULTS = {
    "a non-atomic add": (
        "no_update_is_lost and shm-2",
        ADD,
        "{ const Word old = *word; usleep(5000); *word = old + value; return old; }",
    ),
    "a non-atomic compare-and-swap": (
        "compare_swap_wins and shm-2",
        COMPARE_SWAP,
        "{ const Word old = *word; usleep(20000); if (old == cond) *word = value; cond = old; }",
    ),
    "64-bit atomics on 32 bits": ("atomics and shm-2", "atomic.width == 4", "atomic.width >= 4"),
    "a 32-bit add that carries into its neighbour": (
        "atomics and shm-2",
        ADD,
        "return Word(__atomic_fetch_add(static_cast<std::uint64_t*>(address), value, kOrder));",
    ),
    "a barrier that returns early": (
        "barriers and shm-2",
        QUIET,
        "  bool native_barrier(const Team&, bool) override { return true; }\n" + QUIET,
    ),
    "a signal before its data": (
        "signals and shm-2",
        QUIET,
        """
        void put_signal(void* dest, const void* source, std::size_t bytes, Atomic update,
                        void* signal, std::uint64_t value, int pe) override {
          atomic(update, signal, value, 0, pe);
          usleep(20000);
          put(dest, source, bytes, pe, true);
        }
        """
        + QUIET,
    ),
    "a put that drops its last byte": (
        "transfers and shm-2",
        PUT,
        "std::memmove(on(pe, dest), source, pe != rank && bytes % 8 != 0 ? bytes - 1 : bytes);",
    ),
    "a bad link from PE 2 to PE 1": (
        "intact and shm-3",
        PUT,
        PUT + "if (rank == 2 && pe == 1 && bytes > 4096) on(pe, dest)[4000] ^= 1;",
    ),
}
# These run on the stand-in.
ROCSHMEM_FAULTS = {
    "an ignored stream": (
        "streams and put",
        "rocshmem_putmem_on_stream(to, from, count, pe, native(stream));",
        "stream = 0; rocshmem_putmem_on_stream(to, from, count, pe, native(stream));",
    ),
    "a lost bare signal": (
        "bare_signal and stream",
        "bytes = 1;",
        "if (!bytes) { return; } bytes = 1;",
    ),
    "a barrier that does not complete atomics": (
        "completes_an_atomic",
        "if (completes && host_path_ == HostPath::ipc) quiet();",
        "",
    ),
}
# These are planted in the stand-in's device-side calls.
DEVICE_FAULTS = {
    "a lost fence": (
        "fence_p",
        "copy.is_fenced |= copy.is_put && is_mine(copy, ctx);",
        "copy.is_fenced = !ctx.ctx_opaque;",
    ),
    "a fence that forgets a workgroup's own context": (
        "experts and spread",
        "copy.is_put && is_mine(copy, ctx);",
        "copy.is_put && is_mine(copy, ctx) && ctx == ROCSHMEM_CTX_DEFAULT;",
    ),
    "a quiet that completes no get": (
        "quiet_completes_a_get",
        "{ return is_mine(copy, ctx); }",
        "{ return copy.is_put && is_mine(copy, ctx); }",
    ),
    "a wave put that drops its tail": (
        "putmem_nbi_wave",
        "if (!is_put) meet_ro",
        "if (scope == Scope::wave && bytes > 64) { bytes -= bytes % 4; } if (!is_put) meet_ro",
    ),
    "a signal that leaves its data behind": (
        "signal_wg",
        "carry(remote(dest, pe), source, bytes, this_pe(), pe);",
        "issue(ROCSHMEM_CTX_DEFAULT, Scope::thread, Kind::put, dest, source, bytes, pe);",
    ),
    "a wait for more that takes as much": ("wait_lasts", "seen > value", "seen >= value"),
    "a device add of 32 bits": (
        "no_add_is_lost",
        "__atomic_fetch_add(word_on(ctx, dest, pe), value, kOrder);",
        "__atomic_fetch_add(word_on(ctx, dest, pe), static_cast<unsigned>(value), kOrder);",
    ),
    "a fetch-add that a wave does not make atomic": (
        "each_ticket",
        "return __atomic_fetch_add(word, value, kOrder);",
        "const long old = *word; together(Scope::wave, [] {}); *word += value; return old;",
    ),
    "a context that is never given back": (
        "more_workgroups",
        "->is_taken = false;",
        "->is_taken = true;",
    ),
    "a device barrier that completes nothing": (
        "barrier_completes_puts and barrier_all_wg",
        "{ return copy.context == ctx.ctx_opaque; }",
        "{ return copy.context == ctx.team_opaque; }",
    ),
    "a reduction that is wrong above two PEs": (
        "sum_reduce",
        "if (index == 0) std::fill_n",
        "if (index % 2 == 0) std::fill_n",
    ),
    "a module that gets no context": (
        "module_reaches",
        "&ROCSHMEM_CTX_DEFAULT, bytes,",
        "&ROCSHMEM_CTX_INVALID, bytes,",
    ),
}
SAMPLE = ["a non-atomic add", "a lost fence", "a reduction that is wrong above two PEs"]


def plant(folder, source, original, faulty):
    """Returns the changed copy."""
    text = source.read_text()
    assert text.count(original) == 1, f"{source.name} no longer has {original!r} once"
    folder.mkdir()
    (folder / source.name).write_text(text.replace(original, faulty))
    return folder / source.name


def every_area(faults):
    """One control serves all the faults of a transport, which saves starting the suite for each."""
    return " or ".join(f"({area})" for area, _, _ in faults.values())


def in_shm(scratch, faults):
    suite = ["rocshmem4py-tests", "--device", "cpu", "--transport", "shm", "-k"]
    for name, (area, original, faulty) in faults.items():
        changed = plant(scratch / name, SHM, original, faulty)
        environment = build_variant(changed.parent, "shm", f"-I{SHM.parent}", changed)
        yield Mutant(name, [*suite, area], environment, control=[*suite, every_area(faults)])


def on_stand_in(scratch, faults):
    stand_in = StandIn(scratch)
    healthy = [f"{name}={value}" for name, value in stand_in.environment.items()]
    suite = ["env", "STAND_IN_GPUS=3", "rocshmem4py-tests", "--device", "rocm", "--level", "quick"]
    control = ["env", *healthy, *suite, "-k", f"rocshmem-3 and ({every_area(faults)})"]
    for name, (area, original, faulty) in faults.items():
        source = DEVICE_LIBRARY if name in DEVICE_FAULTS else TRANSPORT
        environment = stand_in.with_changed(source, plant(scratch / name, source, original, faulty))
        yield Mutant(name, [*suite, "-k", f"rocshmem-3 and ({area})"], environment, control=control)


def main(names):
    def chosen(faults):
        return {name: fault for name, fault in faults.items() if name in names}

    with tempfile.TemporaryDirectory() as folder:
        mutants = [
            *in_shm(Path(folder), chosen(SHM_FAULTS)),
            *on_stand_in(Path(folder), chosen(ROCSHMEM_FAULTS | DEVICE_FAULTS)),
        ]
        return run_mutants("rocshmem4py-tests", mutants)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or SAMPLE))
