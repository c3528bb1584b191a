"""Profilers, memory snapshots and utilisation, and what they say of their limits."""

PROGRAM = """if True:
    import glob, importlib.util, pickle, torch, torch_npu

    torch_npu.npu.memory._record_memory_history(stacks="python")
    kept = torch.ones(2**20, device="npu")
    print("busy:", torch.npu.utilization())
    torch.npu.synchronize()
    print("idle:", torch.npu.utilization())

    torch_npu.npu.memory._dump_snapshot("snapshot.pickle")
    print("segments:", len(pickle.load(open("snapshot.pickle", "rb"))["segments"]))
    print(open(*glob.glob("device_0_memUsageInfo_*.csv")).read())

    for _ in range(2):
        with torch.profiler.profile() as profile:
            kept.sum().item()
    print("profiled:", "aten::sum" in [each.key for each in profile.key_averages()])

    try:
        importlib.util.find_spec("their.torchair.core._torchair")
    except ImportError as error:
        print(error)
"""


def test_monitors_work_and_name_their_limits_once(simulator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # TorchAir itself would first ask for protobuf.
    (tmp_path / "their" / "torchair" / "core").mkdir(parents=True)
    done = simulator.python(PROGRAM, TASK_QUEUE_ENABLE="0")
    assert done.returncode == 0, done.stderr[-3000:]
    for line in ("busy: 100", "idle: 0", "segments: 1", "APP,20.00", "profiled: True"):
        assert line in done.stdout
    assert "acl-sim: TorchAir needs CANN's graph engine" in done.stdout
    assert done.stderr.count("acl-sim: time is not modelled") == 1
    assert done.stderr.count("acl-sim: profiling a card is not modelled") == 1
