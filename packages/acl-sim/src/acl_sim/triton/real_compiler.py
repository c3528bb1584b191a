"""`--real-compiler`: passes a kernel through triton-ascend's stages and the vendor's compiler.

Only the verdict is used. The last stage, `hivmc`, makes machine code and is not published, so a
script in its place writes an empty object file that nothing loads.
"""

from __future__ import annotations

import functools
import os
import re
import subprocess
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from triton.compiler.errors import MLIRCompilationError

from acl_sim.toolkit.cache import cached, digest

LAST_STAGE = """#!/bin/sh
while [ $# -gt 1 ]; do
    if [ "$1" = -o ]; then : > "${2%.o}.o"; : > "${2%.o}_reloc.o"; fi
    shift
done
"""
STAGE_NAMES = {"ttadapter": "ConvertTritonIRToLinalgIR", "npubin": "ConvertLinalgRToBinary"}
# triton-ascend takes these defaults where it finds an Ascend950.
DEFAULTS_ON_950 = {
    "compile_on_910_95": True,
    "multibuffer": False,
    "enable_auto_bind_sub_block": False,
    "enable_select_analysis": True,
}
# torch_npu names modes of a later triton-ascend. This release has one name for both.
MIXED_MODES = ("simd_simt_template", "simd_simt_mix")
_LOCATIONS = re.compile(r"^#loc.*$", re.MULTILINE)


def is_enabled() -> bool:
    return os.environ.get("ACL_SIM_REAL_COMPILER") == "1"


def options_on(chip: str, options: dict[str, Any]) -> dict[str, Any]:
    if not chip.startswith("Ascend950"):
        return options
    chosen = {**DEFAULTS_ON_950, **options}
    if chosen.get("compile_mode") in MIXED_MODES:
        chosen["compile_mode"] = "unstructured_in_simt"
    return chosen


def require_compilable(module: Any, backend: Any, options: Any) -> None:
    """Raises what `triton.compile` raises on a card. Refusals are cached too."""
    switches = {
        name: value
        for name, value in sorted(os.environ.items())
        if name.startswith("TRITON_") and not name.endswith("_DIR")
    }
    # Inductor writes the same kernel into a new folder for each cache.
    text = re.sub(r'loc\("[^"]*":\d+:\d+\)', "", _LOCATIONS.sub("", str(module)))
    key = digest(text, backend.target.arch, options.hash(), repr(switches), _set_up())
    folder = cached("kernels/verdict", key, lambda new: _compile(module, backend, options, new))
    for stage in STAGE_NAMES.values():
        if (folder / stage).exists():
            raise MLIRCompilationError(stage, (folder / stage).read_text(encoding="utf-8"))


def _compile(module: Any, backend: Any, options: Any, folder: Path) -> None:
    """A refusal is left in a file that is named after its stage."""
    # The original asks the driver, through an extension that it builds against CANN.
    driver = SimpleNamespace(get_arch=lambda: backend.target.arch)
    backend.add_stages.__globals__["NPUUtils"] = lambda: driver
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options)
    facts = {"hash": folder.stem, "target": backend.target, **vars(options)}
    for name, stage in stages.items():
        try:
            module = stage(module, facts)
        except subprocess.CalledProcessError as error:
            message = error.stderr.decode(errors="replace") or str(error)
            if error.returncode < 0:  # it may have been killed, which must not be remembered
                raise MLIRCompilationError(STAGE_NAMES[name], message) from None
            (folder / STAGE_NAMES[name]).write_text(message, encoding="utf-8")
            return


@functools.cache
def _set_up() -> str:
    """Returns what identifies the compiler. Its programs find each other by PATH."""

    def write_last_stage(folder: Path) -> None:
        for name in ("hivmc", "hivmc-a5"):
            (folder / name).write_text(LAST_STAGE)
            (folder / name).chmod(0o755)

    package = metadata.distribution("ascendnpu-ir")
    last_stage = cached("last-stage", digest(LAST_STAGE), write_last_stage)
    folders = [package.locate_file("ascendnpuir/bin"), last_stage, *os.get_exec_path()]
    os.environ["PATH"] = os.pathsep.join(map(str, folders))
    return f"{package.version} {metadata.version('triton-ascend')} {last_stage.name}"
