"""What actionlint cannot know."""

import yaml

from ci.packages import ROOT, all_packages

HARDWARE = yaml.safe_load((ROOT / ".github/workflows/hardware.yml").read_text())


def test_every_suite_has_a_hardware_job_that_names_a_real_device():
    sessions = set()
    for device in ("npu", "rocm"):
        job = HARDWARE["jobs"][device]
        assert (job["runs-on"], job["env"]["DEVICE"]) == (["self-hosted", device], device)
        assert any('--device "$DEVICE"' in step.get("run", "") for step in job["steps"])
        sessions.update(job["strategy"]["matrix"]["session"])
    assert {each.session for each in all_packages().values() if each.command} <= sessions


def test_pull_requests_never_reach_the_hardware():
    triggers = HARDWARE[True]  # YAML reads `on` as true
    assert not any(name.startswith("pull_request") for name in triggers)


def test_the_weekly_workflow_plants_every_fault():
    weekly = yaml.safe_load((ROOT / ".github/workflows/weekly.yml").read_text())
    scripts = {name for each in all_packages().values() for name in each.scripts}
    due = {name for name in scripts if name.endswith("-faults")} | {"rehearse", "releases", "vllm"}
    assert due <= set(weekly["jobs"]["whole"]["strategy"]["matrix"]["session"])
