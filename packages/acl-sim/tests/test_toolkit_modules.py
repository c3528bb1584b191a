"""The Python modules and the library that the toolkit has for vllm-ascend."""

import textwrap


def printed_by(simulator, code, *options):
    done = simulator.python(textwrap.dedent(code), *options)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_acl_copies_and_sets_memory_in_stream_order(simulator):
    lines = printed_by(
        simulator,
        """
        import ctypes
        import acl
        from acl.rt import memcpy

        TO_CARD, TO_HOST = 1, 2
        assert (acl.init(), acl.rt.set_device(0)) == (0, 0)
        (card, _), (host, _) = acl.rt.malloc(4, 0), acl.rt.malloc_host(4)
        stream, _ = acl.rt.create_stream()
        ctypes.memmove(host, b"abcd", 4)
        assert memcpy(card, 4, host, 4, TO_CARD) == 0
        assert acl.rt.memset_async(card, 4, ord("x"), 2, stream) == 0
        assert acl.rt.memcpy_async(host, 4, card, 4, TO_HOST, stream) == 0
        print(ctypes.string_at(host, 4))
        assert acl.rt.synchronize_stream(stream) == 0
        print(ctypes.string_at(host, 4))
        print(acl.rt.set_device(99), acl.get_recent_err_msg() is not None)
        print(acl.rt.set_context(acl.rt.get_context()[0]), acl.get_soc_name())
        """,
        "--no-check",
    )
    assert lines == ["b'abcd'", "b'xxcd'", "107001 True", "0 Ascend910B3"]


def test_what_the_modules_lack_fails_by_name(simulator):
    lines = printed_by(
        simulator,
        """
        import acl
        from fla_npu.ops.ascendc import recurrent_kda

        for call in (lambda: acl.mdl, lambda: acl.rt.create_event, recurrent_kda, acl.rt.free):
            try:
                call()
            except Exception as error:
                print(error)
        """,
    )
    assert lines == [
        "acl-sim: acl.mdl is not modelled",
        "acl-sim: acl.rt.create_event is not modelled",
        "acl-sim: fla_npu.ops.ascendc.recurrent_kda is not modelled",
        "acl.rt.free takes 1 arguments, not 0",
    ]


def test_what_atb_lacks_fails_by_name(simulator):
    done = simulator.python(
        """if True:
        import torch, torch_npu
        x = torch.ones(2, 32, dtype=torch.float16, device="npu")
        torch_npu._npu_group_topk(x, 1, 2, 1)
        torch.npu.synchronize()
        """
    )
    assert done.returncode != 0
    assert "ATB's GroupTopkOperation is not modelled" in done.stderr
