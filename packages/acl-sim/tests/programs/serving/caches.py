import torch
import torch_npu

from serving.samples import IS_950, close, halves, int32s, normed

SLOTS = int32s(17, -1, 63, 2)


def written(cache, tokens):
    """Of a cache of [block, token, head, feature]."""
    by_slot = cache.flatten(0, 1).clone()
    by_slot[SLOTS[SLOTS >= 0]] = tokens[SLOTS >= 0]
    return by_slot.view(cache.shape)


def in_pieces(cache):
    return cache.flatten(2).unflatten(2, [-1, 16]).transpose(1, 2).contiguous()


def check_scattering():
    def scatter(key, value, keys, values, mode):
        torch_npu.npu_scatter_pa_kv_cache(key, value, keys, values, SLOTS.npu(), cache_mode=mode)
        return keys, values

    key, value, both = halves(4, 2, 32), halves(4, 2, 32), halves(4, 2, 16, 2, 32)
    close(
        "caches that are interleaved by block",
        lambda key, value, both: scatter(key, value, *both.unbind(1), "Norm"),
        lambda key, value, both: (written(both[:, 0], key), written(both[:, 1], value)),
        *(key, value, both),
    )
    close(
        "caches in pieces",
        lambda key, value, both: scatter(key, value, *map(in_pieces, both.unbind(1)), "PA_NZ"),
        lambda key, value, both: (
            in_pieces(written(both[:, 0], key)),
            in_pieces(written(both[:, 1], value)),
        ),
        *(key, value, both),
    )

    def scatter_keys(cache, key):
        torch_npu.npu_scatter_pa_cache(key, SLOTS.npu(), key_cache=cache)
        return cache

    if IS_950:
        close("one cache", scatter_keys, written, halves(4, 16, 2, 32), key)


def check_gathering():
    def fused(keys, values, table):
        key, value = keys.new_zeros(23, 2, 32), keys.new_zeros(23, 2, 32)
        torch_npu.npu_gather_pa_kv_cache(keys, values, table, int32s(20, 3).npu(), key, value)
        return key, value

    def plain(keys, values, _):
        return [torch.cat([cache[2], cache[0, :4], cache[3, :3]]) for cache in (keys, values)]

    caches = halves(4, 16, 2, 32), halves(4, 16, 2, 32)
    close("gathered", fused, plain, *caches, int32s([2, 0], [3, 1]))


def turned(x, angles):
    """Feature i and feature i + half are the two parts of a complex number."""
    result = torch.complex(*x.chunk(2, -1)) * angles
    return torch.cat([result.real, result.imag], -1)


def paired(x):
    return torch.cat([x[..., ::2], x[..., 1::2]], -1)


def doubled(x):
    return torch.cat([x, x], -1)


def check_latent_cache():
    def fused(kv, gamma, cos, sin, keys, latents, v=None):
        torch_npu.npu_kv_rmsnorm_rope_cache(
            *(kv, gamma, doubled(cos), doubled(sin), SLOTS.long().npu(), keys, latents),
            cache_mode="PA",
            v=v,
        )
        return keys, latents

    def plain(kv, gamma, cos, sin, keys, latents):
        key = turned(paired(kv[..., 512:]), torch.complex(cos, sin))
        latent = normed(kv[..., :512], gamma, 1e-5)
        return written(keys, key[:, 0]), written(latents, latent[:, 0])

    angles, caches = halves(2, 4, 1, 1, 32), (halves(4, 16, 1, 64), halves(4, 16, 1, 512))
    close("latent cache", fused, plain, halves(4, 1, 1, 576), halves(512), *angles, *caches)

    def apart(k, gamma, cos, sin, keys, values, v):
        key = normed(k, gamma, 1e-5)
        key[..., :64] = turned(paired(key[..., :64]), torch.complex(cos, sin))
        return written(keys, key[:, 0]), written(values, v[:, 0])

    key, caches = halves(4, 1, 1, 192), (halves(4, 16, 1, 192), halves(4, 16, 1, 128))
    close("a value apart", fused, apart, key, halves(192), *angles, *caches, halves(4, 1, 1, 128))


def check_rotary_embeddings():
    close(
        "query and key",
        lambda q, k, cos, sin: torch_npu.npu_apply_rotary_pos_emb(q, k, doubled(cos), doubled(sin)),
        lambda q, k, cos, sin: [turned(x, torch.complex(cos, sin)) for x in (q, k)],
        *(halves(2, 3, 4, 128), halves(2, 3, 2, 128), *halves(2, 2, 3, 1, 64)),
    )
    close(
        "interleaved",
        lambda x, cos, sin: torch_npu.npu_interleave_rope(x, doubled(cos), doubled(sin)),
        lambda x, cos, sin: turned(paired(x), torch.complex(cos, sin)),
        *(halves(2, 4, 3, 64), *halves(2, 2, 1, 3, 32)),
    )
    sections = [16, 24, 24]

    def by_section(positions, q, k, table):
        parts = torch.complex(*table.chunk(2, 1)).split(sections, 1)
        angles = torch.cat([part[row] for part, row in zip(parts, positions, strict=True)], 1)
        return [turned(x.view(5, -1, 128), angles[:, None]).flatten(1) for x in (q, k)]

    close(
        "three positions for each token",
        lambda *tensors: torch_npu.npu_mrope(*tensors, 128, mrope_section=sections),
        *(by_section, torch.randint(9, [3, 5]), halves(5, 256), halves(5, 128), halves(9, 128)),
    )
