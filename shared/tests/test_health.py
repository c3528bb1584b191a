"""The rules, on made-up readings, and AMD's reader, on a stand-in for amdsmi."""

import copy
import json
import os
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from accel_testkit.errors import UsageError
from accel_testkit.node.health.fault_codes import read_fault_codes
from accel_testkit.node.health.host_readings import read_pcie_width
from accel_testkit.node.health.readings import CardReading, NodeReading
from accel_testkit.node.health.rules import findings_of, findings_of_growth, remarks_on

AMDSMI = """
import os, types
class AmdSmiException(Exception): pass
AmdSmiTemperatureType = AmdSmiTemperatureMetric = AmdSmiClkType = types.SimpleNamespace(
    HOTSPOT=1, CURRENT=0, GFX=0)
def sick(card, how): return card == "0000:02:00.0" and os.environ["SICK"] == how
def amdsmi_init(): pass
def amdsmi_get_processor_handles(): return ["0000:02:00.0", "0000:01:00.0"]
def amdsmi_get_gpu_device_bdf(card): return card
def amdsmi_get_temp_metric(card, sensor, metric): return 40
def amdsmi_get_clock_info(card, clock): return {"clk": 130, "max_clk": 2100}
def amdsmi_get_power_info(card): return {"current_socket_power": "N/A", "average_socket_power": 90}
def amdsmi_get_violation_status(card):
    return {"active_hbm_thrm": sick(card, "hot"), "active_vr_thrm": "N/A", "active_ppt_pwr": True}
def amdsmi_get_pcie_info(card):
    return {"pcie_static": {"max_pcie_width": 16},
            "pcie_metric": {"pcie_width": 8 if sick(card, "narrow") else 16}}
def amdsmi_get_gpu_process_list(card):
    return [{"pid": 7, "memory_usage": {"vram_mem": 4096 * sick(card, "held")}}]
def amdsmi_gpu_xgmi_error_status(card): return int(sick(card, "xgmi"))
def amdsmi_get_gpu_total_ecc_count(card):
    if sick(card, "refused"): raise AmdSmiException("not\\\\npermitted")
    if sick(card, "crash"): os.abort()
    return {"correctable_count": 3, "uncorrectable_count": int(sick(card, "ecc"))}
def amdsmi_get_gpu_bad_page_info(card): return []
"""


def node_with(**of_card_1):
    cards = [
        CardReading(n, n, 0, n, "Ascend 910B3", health=0, celsius=40, processes=[]) for n in (0, 1)
    ]
    for card in cards:
        card.ports_up, card.link_lanes, card.links_well = {"RoCE": True}, {"1": 4}, True
    vars(cards[1]).update(of_card_1)
    return NodeReading("npu", cards, device_files=2)


def summary(findings):
    return [(each.card, each.rule, each.state) for each in findings]


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        ({"health": 1}, "card-alarm"),
        ({"health": 0xFFFFFFFF}, "card-alarm"),
        ({"health": 0, "fault_codes": {"80818C06": ""}}, "card-alarm"),
        ({"health": 1, "fault_codes": {"80E18401": "", "12345678": ""}}, "card-alarm"),
        ({"health": 1, "fault_codes": {"80E18401": ""}}, None),
        ({"counters": {"isolated pages": 64}}, "memory-worn"),
        ({"counters": {"isolated pages": 63, "corrected errors": 900}}, None),
        ({"ecc_enabled": False}, "ecc-off"),
        ({"celsius": 90}, "card-hot"),
        ({"throttled_by": ["power brake"]}, "card-throttled"),
        ({"throttled_by": ["power cap"], "megahertz": 800, "rated_megahertz": 1800}, None),
        ({"link_lanes": {"1": 0}, "links_well": False}, "link-degraded"),
        ({"ports_up": {"RoCE": False}}, "port-down"),
        ({"unread": {"power": "not supported"}}, None),
    ],
)
def test_a_reading_is_judged(values, rule):
    assert summary(findings_of(node_with(**values))) == ([(1, rule, "faulty")] if rule else [])


def test_a_refused_reading_is_no_pass():
    findings = findings_of(node_with(unread={"firmware": "not permitted"}))
    assert summary(findings) == [(1, "card-unread", "unknown")]
    assert "ACCEL_CHECK_SKIP=firmware" in findings[0].action


def test_a_working_card_may_be_warm_and_held():
    assert findings_of(node_with(celsius=92, processes=[7]), busy=True) == []


def test_a_node_with_no_cables_and_no_links_is_well_until_its_ports_have_addresses():
    node = node_with()
    for card in node.cards:
        card.ports_up, card.link_lanes, card.links_well = {"RoCE": False}, {}, False
    assert findings_of(node) == []
    assert remarks_on(node) == ["no network port is up or has an address"]
    for card in node.cards:
        card.port_address = "192.0.2.1"
    assert summary(findings_of(node)) == [(None, "port-down", "faulty")]


def test_only_some_counters_must_not_grow():
    before = node_with(counters={"isolated pages": 2, "link retries": 5})
    after = node_with(counters={"isolated pages": 3, "link retries": 9})
    assert findings_of_growth(before, before) == findings_of_growth(after, before) == []
    assert summary(findings_of_growth(before, after)) == [(1, "ecc-grew", "faulty")]
    assert remarks_on(after, before) == ["card 1: link retries grew from 5 to 9"]


def test_a_lost_card_is_not_taken_for_the_one_that_moves_up():
    before = node_with(counters={"isolated pages": 2})
    after = copy.deepcopy(before)
    del after.cards[0]
    after.cards[0].card = 0
    assert summary(findings_of_growth(before, after)) == [(0, "card-lost", "faulty")]
    assert summary(findings_of(after)) == [(None, "card-lost", "faulty")]


def test_a_narrow_slot_is_no_fault_of_its_card(tmp_path):
    for name, lanes in {
        "max_link_width": 8,
        "c/max_link_width": 16,
        "c/current_link_width": 8,
    }.items():
        (tmp_path / "slot" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "slot" / name).write_text(f"{lanes}\n")
    (tmp_path / "sys/bus/pci/devices").mkdir(parents=True)
    (tmp_path / "sys/bus/pci/devices/0000:01:00.0").symlink_to(tmp_path / "slot/c")
    card = node_with(pci="0000:01:00.0").cards[1]
    read_pcie_width(card, tmp_path)
    assert (card.pcie_lanes, card.pcie_full_lanes) == (8, 8)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_site_sorts_the_codes_itself(tmp_path, encoding):
    classes = {"NotHandleFaultCodes": ["80e01801", "AB"], "SeparateNPUCodes": ["0xab"]}
    (tmp_path / "codes.json").write_text(json.dumps(classes), encoding=encoding)
    codes = read_fault_codes(tmp_path / "codes.json")
    assert findings_of(node_with(health=2, fault_codes={"80E01801": ""}), codes=codes) == []
    (finding,) = findings_of(node_with(fault_codes={"000000AB": ""}), codes=codes)
    assert finding.action == "replace the card"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ("[]", "lists of codes by class"),
        ('{"SeperateNPUCodes": []}', "is not one of"),
        ('{"SeparateNPUCodes": "80E01801"}', "not a list"),
        ('{"SeparateNPUCodes": [81078603]}', "is not a code"),
    ],
)
def test_a_bad_file_of_codes_names_the_cause(tmp_path, text, cause):
    (tmp_path / "codes.json").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_fault_codes(tmp_path / "codes.json")


@pytest.fixture
def check_amd(tmp_path):
    files = {"dev/kfd": "", "opt/rocm/share/amd_smi/amdsmi.py": AMDSMI}
    for number in (1, 2):
        properties = f"gfx_target_version 90402\nlocation_id {number << 8}\nhive_id 5\n"
        files[f"sys/class/kfd/kfd/topology/nodes/{number + 8}/properties"] = properties
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def check(sick, *options, python=()):
        return subprocess.run(
            [sys.executable, *python, "-m", "accel_testkit", "check", *map(str, options)],
            env={**os.environ, "ACCEL_NODE_ROOT": str(tmp_path), "ROCM_PATH": "", "SICK": sick},
            capture_output=True,
            text=True,
        )

    return check


@pytest.mark.parametrize(
    ("sick", "status", "rule"),
    [
        ("hot", 1, "card-throttled"),
        ("narrow", 1, "pcie-narrow"),
        ("held", 1, "leftover-process"),
        ("xgmi", 1, "link-degraded"),
        ("ecc", 1, "ecc-errors"),
        ("refused", 3, "card-unread"),
        ("crash", 3, "card-unread"),
    ],
)
def test_an_amd_card_is_read_and_numbered_as_hip_does(check_amd, sick, status, rule):
    done = check_amd(sick, "--json")
    found = [(each["card"], each["rule"]) for each in json.loads(done.stdout)["findings"]]
    assert (done.returncode, found) == (status, [(1, rule)])


def test_check_prints_one_line_and_imports_nothing_heavy(check_amd):
    done = check_amd("", python=["-X", "importtime"])
    assert (done.returncode, done.stdout) == (0, "WELL: 2 cards\n")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"torch", "pytest", "jinja2", "rich", "prometheus_client"}


def test_metrics_name_the_card(check_amd, tmp_path):
    assert check_amd("ecc", "--metrics", tmp_path / "check.prom").returncode == 1
    families = text_string_to_metric_families((tmp_path / "check.prom").read_text())
    (by_card,) = [each.samples for each in families if each.name == "accel_check_card_status"]
    assert {each.labels["card"]: each.value for each in by_card} == {"0": 0, "1": 1}


def test_a_metrics_file_that_cannot_be_written_hides_no_fault(check_amd, tmp_path):
    done = check_amd("ecc", "--metrics", tmp_path / "missing/check.prom")
    assert (done.returncode, done.stdout[:14]) == (1, "FAULTY: card 1")
    assert "cannot write" in done.stderr


@pytest.mark.parametrize(
    ("sick", "options", "status", "words"),
    [
        ("refused", ["--skip", "ecc"], 0, "not read, on request: ecc"),
        ("ecc", ["--cards", "0"], 0, "WELL: 1 card"),
        ("", ["--cards", "2"], 3, "card 2: the driver does not list it"),
        ("", ["--expect-cards", "8"], 1, "lists 2 of 8 cards"),
        ("", ["--skip", "eec"], 2, "'eec' is not one of"),
        ("", ["--device", "npu"], 3, "libdcmi.so cannot be loaded"),
    ],
)
def test_options(check_amd, sick, options, status, words):
    done = check_amd(sick, *options)
    assert done.returncode == status
    assert words in done.stdout + done.stderr


def test_merge_writes_the_verdict_and_the_speeds(save_results, testkit, tmp_path):
    save_results("runs/1", {"a": "pass", "b": "fail"}, {"node": 'n"1'})
    file = tmp_path / "runs/1/results.json"
    results = {**json.loads(file.read_text()), "proves_health": True, "visible": [5]}
    results["cases"][0]["facts"] = {"bytes_per_second": 1.2e12}
    file.write_text(json.dumps(results))
    metrics = tmp_path / "merged.prom"
    assert testkit("merge", file, "--out", tmp_path / "merged", "--metrics", metrics)[0] == 1
    families = text_string_to_metric_families(metrics.read_text())
    samples = {each.name.removeprefix("accel_qualify_"): each.samples for each in families}
    assert (samples["qualified"][0].value, samples["status"][0].value) == (0, 1)
    assert "case-failed" in {each.labels["rule"] for each in samples["objection"]}
    (speed,) = samples["bytes_per_second"]
    assert (speed.labels["node"], speed.labels["card"], speed.value) == ('n"1', "5", 1.2e12)
