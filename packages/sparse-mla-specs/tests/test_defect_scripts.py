"""Each defect's script, over a CPU kernel that imitates the defect and over the right one."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from faults import FAULTS

import sparse_mla_specs
from accel_testkit.defect_scripts import signs_of
from accel_testkit.verdict.known import read_defects, script_of
from sparse_mla_specs.kernels import tiled
from sparse_mla_specs.spec.call import Call
from sparse_mla_specs.spec.chips import CHIPS
from sparse_mla_specs.spec.signature import RELEASES

PACKAGE = Path(sparse_mla_specs.__file__).parent
KNOWN = PACKAGE / "known-defects.txt"
DEFECTS = [defect.name for defect in read_defects(KNOWN)]
IMITATIONS = {
    "sequence-without-ori-keys": "SequenceWithoutOriKeysSkipped",
    "atlas-tnd-seqused-ignored": "PackedKeysIgnoreSeqused",
    "atlas-bsnd-padding-not-cleared": "PaddingNotCleared",
    "atlas-row-without-ori-keys": "RowWithoutOriKeysSkipped",
    "atlas-stale-gather": "UngatheredRowsRead",
}


@pytest.fixture
def run_over(monkeypatch):
    def run(kernel, script):
        monkeypatch.setattr(tiled, "TiledKernel", SimpleNamespace(launch=kernel))
        runpy.run_path(str(script), run_name="__main__")

    monkeypatch.syspath_prepend(PACKAGE / "standin")
    yield run
    torch.set_default_device(None)


@pytest.mark.parametrize("defect", DEFECTS)
def test_a_script_shows_its_defect(run_over, defect):
    script = script_of(defect, KNOWN)
    (sign,) = signs_of(script)
    with pytest.raises(AssertionError, match=re.escape(sign)):
        run_over(FAULTS[IMITATIONS[defect]], script)


@pytest.mark.parametrize("defect", DEFECTS)
def test_a_script_passes_on_a_right_kernel_with_calls_that_every_chip_accepts(run_over, defect):
    calls, launch = [], tiled.TiledKernel.launch

    def recording(q, *, chip, cube_cores, **keywords):
        calls.append(Call(q, **keywords))
        return launch(q, chip=chip, cube_cores=cube_cores, **keywords)

    run_over(recording, script_of(defect, KNOWN))
    refusals = {
        chip.broken_rule(call, release)
        for call in calls
        for chip in CHIPS.values()
        for release in RELEASES
    }
    assert refusals == {None}
