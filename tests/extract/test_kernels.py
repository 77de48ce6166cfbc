"""The encoders' fast kernels, and the plain operators that every other device takes."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from encoder_helpers import CPU, drawn, encoded, load, relative_error
from support import random_weights
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from extract.encoders import onednn
from extract.encoders.base import avoid_cudnn_attention
from extract.encoders.swin import model
from extract.encoders.swin.cpu_bf16 import CpuBf16Kernels
from extract.encoders.swin.kernels import BiasGroup, Kernels
from extract.encoders.swin.model import VideoSwin
from extract.encoders.swin.reference import ReferenceSwin

META = torch.device("meta")
BF16 = CpuBf16Kernels(torch.bfloat16)


class Operators(TorchDispatchMode):
    """Notes each operator that runs, and the tensors that it takes and gives."""

    def __init__(self):
        super().__init__()
        self.names, self.tensors = [], []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        self.names.append(str(operator))
        self.tensors += [t for t in tree_leaves((args, kwargs, result)) if torch.is_tensor(t)]
        return result


def refuses(*_):
    raise RuntimeError("could not create a primitive descriptor")


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


@pytest.fixture
def break_onednn(monkeypatch):
    def replace(linear=refuses, convolution=refuses):
        for kind, reorder in ("linear", linear), ("convolution", convolution):
            monkeypatch.setattr(torch.ops.mkldnn, f"_reorder_{kind}_weight", reorder, raising=False)
        forget_trials()

    def forget_trials():
        onednn._linear_works.cache_clear()
        onednn._convolution_works.cache_clear()

    yield replace
    forget_trials()


@pytest.mark.parametrize("fault", ["refuses", "takes other arguments", "answers wrongly"])
def test_a_private_operator_that_has_changed_is_not_used(fault, break_onednn):
    reorder = torch.ops.mkldnn._reorder_linear_weight
    if fault == "answers wrongly":
        break_onednn(lambda w, n: reorder(w.flip(0), n), lambda w, *_: w.flip(0))
    else:
        break_onednn(*[refuses if fault == "refuses" else lambda: None] * 2)
    x, weight, bias = noise(5, 8), noise(6, 8), noise(6)
    found = onednn.linear(weight, bias, torch.float32, gelu=True)(x)
    torch.testing.assert_close(found, F.gelu(x @ weight.T + bias))
    x, weight = noise(2, 4, 9, 9), noise(6, 4, 3, 3)
    found = onednn.convolution(weight, bias, torch.float32, stride=2, relu=True)(x)
    torch.testing.assert_close(found, F.conv2d(x, weight, bias, 2, 1).relu())


def test_onednn_is_used_wherever_torch_has_it_for_x86():
    has_it = torch.backends.mkldnn.is_available()
    expected = has_it and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    assert onednn._linear_works(torch.float32) == expected
    assert onednn._convolution_works(torch.float32) == expected


@pytest.mark.parametrize(
    ("dtype", "frames", "limit"),
    [(torch.float32, 4, 1e-4), (torch.float16, 1, 0.005), (torch.bfloat16, 2, 0.03)],
)
def test_swin_as_a_gpu_runs_it_matches_mmaction2(dtype, frames, limit, break_onednn, monkeypatch):
    pytest.importorskip("mmaction")
    break_onednn()
    monkeypatch.setattr(model, "_kernels", lambda _, dtype: Kernels(dtype))
    weights, clips = random_weights(), torch.from_numpy(drawn(2, frames))
    network = VideoSwin(weights, CPU, dtype)
    with torch.no_grad():
        with Operators() as ran:
            features = network(clips)
        assert relative_error(features, ReferenceSwin(weights, CPU, torch.float32)(clips)) < limit
    assert not [name for name in ran.names if "mkldnn" in name]


def test_light_as_a_gpu_runs_it_matches_the_cpus(break_onednn):
    encoder, frames = load("light"), drawn(2, side=160)
    expected = encoded(encoder, frames)
    break_onednn()
    assert relative_error(encoded(encoder, frames), expected) < 1e-4
    assert relative_error(encoded(encoder, frames, torch.float16), expected) < 0.02


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("name", "clip"), [("swin", [1]), ("swin", [8]), ("light", [])])
def test_a_batch_stays_on_its_device_and_takes_no_more_steps_for_being_larger(
    name, clip, dtype, narrow
):
    encoder = load(name, narrow if name == "swin" else None)
    network, side, steps = encoder.network(META, dtype), encoder.picture, []
    for batch in (2, 64):
        frames = torch.empty(batch, *clip, side, side, 3, dtype=torch.uint8, device=META)
        with Operators() as ran:
            features = network(frames)
        steps.append(ran.names)
    # The second batch has a new size, and still nothing is worked out on the host or copied over.
    assert {tensor.device for tensor in ran.tensors} == {META}
    assert torch.float64 not in {tensor.dtype for tensor in ran.tensors}
    assert len(steps[1]) <= len(steps[0])
    tokens = [(length + 1) // 2 for length in clip]
    assert features.shape == (64, *tokens, encoder.grid, encoder.grid, encoder.channels)


def test_only_a_gpu_turns_cudnns_attention_off():
    cuda = torch.backends.cuda
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
        avoid_cudnn_attention(CPU)
        assert cuda.cudnn_sdp_enabled()
        avoid_cudnn_attention(torch.device("cuda:1"))
        assert not cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("width", [32, 96, 128, 1536])
def test_bf16_norms_and_sums_are_the_nearest_to_the_exact_ones(width):
    x, centres = noise(12, width) * torch.logspace(-3, 2, 12)[:, None], noise(3, width)
    x += x.std(1, keepdim=True)
    x[0] = 0
    exact = F.layer_norm(x.double(), [width])
    for found, expected in [
        (BF16.standardise(x), exact),
        (BF16.standardise(x, centres), exact - centres.repeat_interleave(4, 0)),
    ]:
        np.testing.assert_allclose(found.double(), expected, rtol=2**-8, atol=1e-5)
    branch = noise(12, width).bfloat16()
    expected = x + branch
    BF16.add(x, branch)
    assert x.equal(expected)


@pytest.mark.parametrize("length", [49, 196])
@pytest.mark.parametrize("offset", [0, 128, -128])
def test_bf16_attention_is_softmax_however_large_the_logits(length, offset):
    # Small whole numbers, so that bf16 holds each logit exactly.
    qkv = (noise(13, length, 3, 3, 32) * 0.6).round()
    qkv[:, :, 0, :, 0], qkv[:, :, 1, :, 0] = 0, 1
    qkv[4, ::2, 0, 1, 0] = offset
    biases = [noise(3, length, length).bfloat16(), -100 * noise(3, length, length).gt(1).bfloat16()]
    biases[0] = biases[0].round()
    bias_groups = [BiasGroup(11, biases[0]), BiasGroup(2, biases[1])]
    q, k, v = qkv.double().permute(2, 0, 3, 1, 4)
    bias = torch.stack([group.bias for group in bias_groups for _ in range(group.windows)])
    expected = ((q @ k.mT + bias).softmax(-1) @ v).transpose(1, 2)
    found = BF16.attend(qkv.bfloat16(), bias_groups)
    np.testing.assert_allclose(found.double(), expected, atol=0.02)
    assert found[:4].equal(BF16.attend(qkv[:4].bfloat16(), [BiasGroup(4, biases[0])]))
