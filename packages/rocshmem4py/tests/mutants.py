"""Plants faults in the shm transport's source, and shows that the suite catches each."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from variants import NATIVE, build_variant

from accel_testkit.mutants import Mutant, hunt

ADD = "return __atomic_fetch_add(word, value, kOrder);"
COMPARE_SWAP = "__atomic_compare_exchange_n(word, &cond, value, false, kOrder, kOrder);"
QUIET = "  void quiet() override"

# name: the area that must catch it, the source, and what replaces that.
# The races yield in their gap, so that they also strike on a machine with one free core.
FAULTS = {
    "a non-atomic add": (
        "contention",
        ADD,
        "{ const Word old = *word; sched_yield(); *word = old + value; return old; }",
    ),
    "a non-atomic compare-and-swap": (
        "compare_swap_wins or lock",
        COMPARE_SWAP,
        "{ const Word old = *word; sched_yield(); if (old == cond) *word = value; cond = old; }",
    ),
    "64-bit atomics on 32 bits": ("atomics", "atomic.width == 4", "atomic.width >= 4"),
    "a 32-bit add that carries into its neighbour": (
        "atomics",
        ADD,
        "return Word(__atomic_fetch_add(static_cast<std::uint64_t*>(address), value, kOrder));",
    ),
    "a barrier that returns early": (
        "barriers",
        QUIET,
        "  bool native_barrier(const Team&, bool) override { return true; }\n" + QUIET,
    ),
    "a signal before its data": (
        "signals",
        QUIET,
        """
        void put_signal(void* dest, const void* source, std::size_t bytes, Atomic update,
                        void* signal, std::uint64_t value, int pe) override {
          atomic(update, signal, value, 0, pe);
          usleep(2000);
          put(dest, source, bytes, pe, true);
        }
        """
        + QUIET,
    ),
    "a put that drops its last byte": (
        "transfers",
        "std::memmove(on(pe, dest), source, bytes);",
        "std::memmove(on(pe, dest), source, bytes - (pe != rank && bytes % 8 != 0));",
    ),
}


def plant(name, folder):
    area, original, faulty = FAULTS[name]
    source = (NATIVE / "transports/shm.cpp").read_text()
    assert source.count(original) == 1, f"{name}: shm.cpp no longer has {original!r} once"
    folder.mkdir()
    (folder / "shm.cpp").write_text(source.replace(original, faulty))
    environment = build_variant(folder, "shm", f"-I{NATIVE}/transports", folder / "shm.cpp")
    command = ["rocshmem4py-tests", "--device", "cpu", "--transport", "shm", "-k", area]
    return Mutant(name, command, environment)


def main():
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        folders = [Path(scratch, str(index)) for index in range(len(FAULTS))]
        return hunt("rocshmem4py-tests", list(pool.map(plant, FAULTS, folders)))


if __name__ == "__main__":
    sys.exit(main())
