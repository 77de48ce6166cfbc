"""Each block against its equation, worked out with plain loops in NumPy."""

import copy
import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from head_helpers import make_head, make_sample
from scipy.signal import correlate
from scipy.special import softmax
from scipy.stats import truncnorm
from torch.nn import functional as F

from heads.base import Phase, build_head
from heads.models import fca, htrm
from heads.models.augment import paused
from heads.models.blocks import by_lag
from heads.models.density import Batch
from heads.settings import resolve

CPU = torch.device("cpu")
FIRST_CYCLE = np.diff(truncnorm(-3, 3, loc=2, scale=4 / 6).cdf(range(5)))


def array(tensor):
    return tensor.detach().double().numpy()


def linear(layer, values):
    return values @ array(layer.weight).T + array(layer.bias)


def assert_close(tensor, expected):
    np.testing.assert_allclose(array(tensor), expected, rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize(("name", "millions"), [("htrm", 14.75), ("transrac", 14.43)])
def test_the_paper_stem_gives_the_published_size(name, millions):
    head = build_head(name, resolve(name, {"stem": "paper"}), 768, 7)
    assert sum(p.numel() for p in head.parameters()) == pytest.approx(millions * 1e6, rel=0.05)


@pytest.mark.parametrize(
    ("name", "tokens", "gap"), [("htrm", 5, 1), ("htrm", 8, 1), ("transrac", 8, 3)]
)
def test_the_paper_stem_is_convolution_norm_relu_and_maximum(name, tokens, gap):
    stem = make_head(name, stem="paper", grid=3).stem
    features = torch.randn(1, tokens, 3, 3, 6)
    padded = np.pad(array(features[0]), [(gap, gap), (1, 1), (1, 1), (0, 0)])
    kernels = np.zeros((64, 2 * gap + 1, 3, 3, 6))
    kernels[:, ::gap] = array(stem.conv.weight).transpose(0, 2, 3, 4, 1)
    cells = np.concatenate([correlate(padded, kernel, "valid") for kernel in kernels], -1)
    normed = (cells + array(stem.conv.bias)) * array(stem.norm.weight) + array(stem.norm.bias)
    assert_close(stem(features, torch.ones(1, tokens, dtype=bool))[0], normed.clip(0).max((1, 2)))


@pytest.mark.parametrize("detrend", [0, 2])
def test_the_light_stem_is_blind_to_looks_and_scale(detrend):
    stem, mask = make_head("htrm", grid=2, detrend=detrend).stem, torch.ones(1, 9, dtype=bool)
    features = torch.randn(1, 9, 2, 2, 6)
    assert_close(stem(3 * features + torch.randn(2, 2, 6), mask), array(stem(features, mask)))


@pytest.mark.parametrize("modes", ["both", "self-attention", "dual-softmax"])
def test_bi_modal_similarity_follows_equations_3_to_7(modes):
    block, tokens = make_head("htrm", similarity=modes).relations[0].similarity, torch.randn(64, 64)
    query = linear(block.correlation.query, array(tokens))
    key = linear(block.correlation.key, array(tokens))
    expected = np.zeros((4, 64, 64))
    for out, head in itertools.product(range(4), repeat=2):
        part = slice(16 * head, 16 * head + 16)
        product = query[:, part] @ key[:, part].T
        if modes != "dual-softmax":
            expected[out] += array(block.w_sa)[out, head] * (64 * softmax(product / 8, axis=1) - 1)
        if modes != "self-attention":
            dual = softmax(product, axis=0) * softmax(product, axis=1)
            expected[out] += 8 * array(block.w_ds)[out, head] * dual
    assert_close(block(tokens[None])[0], expected)


def test_matrix_dropping_zeroes_one_whole_matrix_with_probability_p_in_training_only():
    torch.manual_seed(0)
    block, matrices = htrm.RandomMatrixDropping(0.3), torch.ones(4000, 4, 2, 2)
    sums = block(matrices).sum((2, 3))
    assert set(sums.unique().tolist()) == {0, 4} and (sums == 0).sum(1).max() == 1
    assert array((sums == 0).float().mean(0)) == pytest.approx([0.3 / 4] * 4, abs=0.015)
    assert torch.equal(block.eval()(matrices), matrices)


@pytest.mark.parametrize("reach", [0, 2])
def test_local_context_follows_equation_8(reach):
    block, tokens = htrm.LocalTemporalContext(8, reach), torch.randn(64, 8)
    padded, taps = np.pad(array(tokens), [(reach, reach), (0, 0)]), array(block.depthwise.weight)
    near = np.array([(padded[t : t + 2 * reach + 1] * taps[:, 0].T).sum(0) for t in range(64)])
    expected = linear(block.pointwise, near + array(block.depthwise.bias))
    assert_close(block(tokens[None])[0, 0], expected)


@pytest.mark.parametrize(("scales", "depth"), [(3, 5), (2, 9), (1, 1)])
def test_fusion_is_three_3d_convolutions_a_merge_and_a_residual(scales, depth):
    block, matrices = htrm.MultiScaleFusion(scales), torch.randn(scales, depth, 7, 7)
    branches = [
        sum(correlate(array(matrices[s]), array(conv.weight[0, s]), "same") for s in range(scales))
        + conv.bias.item()
        for conv in block.branches
    ]
    merged = np.moveaxis(linear(block.merge, np.stack(branches, -1).clip(0)), -1, 0)
    assert [conv.kernel_size for conv in block.branches] == [(k, k, k) for k in (1, 3, 5)]
    assert_close(block(matrices[None])[0], array(matrices) + merged)


def test_rows_by_lag_average_the_past_and_the_future():
    matrix = torch.randn(64, 64)
    expected = np.zeros((64, 64))
    for t, lag in itertools.product(range(64), repeat=2):
        found = [matrix[t, u].item() for u in {t - lag, t + lag} if 0 <= u < 64]
        expected[t, lag] = np.mean(found or [0])
    assert_close(by_lag(matrix), expected)


def test_the_papers_htrm_loss_is_the_density_mse_and_a_count_alone_still_trains():
    plain = {f"augment.{name}": 0 for name in ("retime", "reverse", "scramble")}
    head = make_head("htrm", loss={"count": 0, "density": 1, "relative": False}, **plain)
    timed = make_sample(64, 3, cycles=np.array([[0, 20], [20, 45], [45, 60.0]]))
    counted = make_sample(64, 3, seed=1, count=5)
    first, second = array(head(Batch.of([timed, counted], CPU)))
    expected = (np.mean((first - timed.target()) ** 2) + abs(second.sum() - 5) / 5) / 2
    assert_close(head.loss([timed, counted], np.random.default_rng(0)), expected)


def test_the_fca_loss_is_the_count_error_plus_alpha_times_the_first_cycles_mse():
    head = make_head("fca", augment={"scramble": 0}, loss={"density": 10}, supervise="first")
    sample = make_sample(20, cycles=np.array([[0.0, 6], [6, 12], [12, 20]]))
    density = array(head(Batch.of([sample], CPU)))[0]
    expected = abs(density.sum() - 3) / 3 + 10 * np.mean((density[2:6] - FIRST_CYCLE) ** 2)
    assert_close(head.loss([sample], np.random.default_rng(0)), expected)


def test_by_default_fca_spreads_every_labelled_cycle_over_its_span():
    head, cycles = make_head("fca"), np.array([[2.0, 6], [6, 8.5], [11, 12]])
    target, known = head.supervision(make_sample(13, cycles=cycles))
    assert known.all() and target == pytest.approx([0, 0, *[0.25] * 4, 0.4, 0.4, 0.2, 0, 0, 1, 0])
    target, known = head.supervision(make_sample(13))
    assert np.flatnonzero(known).tolist() == [2, 3, 4, 5] and target[known].tolist() == [0.25] * 4


@pytest.mark.parametrize("name", ["fca", "fc-v", "v-v"])
def test_the_papers_output_knows_nothing_of_the_length_rule(name):
    sample = make_sample(22)
    uneven = replace(sample, edges=np.append(sample.edges[:-1], 30))
    with torch.no_grad():
        start = build_head(name, resolve(name, {}), 6, 1).eval()(Batch.of([uneven], CPU))
        head = make_head(name, output=resolve(name, {}, "paper").output)
        densities = head(Batch.of([sample, uneven], CPU))
    assert float(start.sum()) == pytest.approx(30 / 4)
    assert_close(densities[0], array(densities[1]))


def test_motion_is_three_distances():
    tokens, first = torch.randn(9, 5), torch.randn(4, 5)
    found = fca.motion(tokens[None], first[None], torch.ones(1, 9, dtype=torch.bool))[0]
    for t in range(2, 7):
        pairs = [tokens[t + 1] - tokens[t - 1]], [tokens[t + 2] - tokens[t - 2]], first - tokens[t]
        assert_close(found[t], np.log1p([min(map(np.linalg.norm, gaps)) for gaps in pairs]))


@pytest.mark.parametrize("seed", range(20))
def test_a_pause_is_added_between_cycles_and_moves_their_labels_with_them(seed):
    cycles = np.array([[2.0, 6], [6, 11], [14, 18]])
    sample = make_sample(20, seed=seed, cycles=cycles)
    longer = paused(sample, np.random.default_rng(seed))
    assert longer.tokens == len(longer.features[0]) == len(longer.shown_at[0]) > sample.tokens
    assert longer.edges.tolist() == list(range(longer.tokens + 1))
    assert longer.first_token == longer.cycles[0, 0]
    for before, after in zip(cycles.astype(int), longer.cycles.astype(int), strict=True):
        assert torch.equal(sample.features[0][slice(*before)], longer.features[0][slice(*after)])
    trimmed = replace(sample, cycles=np.array([[0.0, 10], [10, 20]]))
    assert paused(trimmed, np.random.default_rng(seed)) is trimmed


def test_granularity_convolution_slides_the_interpolated_cycle_over_the_video():
    tokens, cycle, sizes = torch.randn(11, 5), torch.randn(4, 5), (2, 3, 4, 5, 6)
    expected = np.zeros((11, len(sizes)))
    for column, size in enumerate(sizes):
        places = (np.arange(size) + 0.5) * 4 / size - 0.5
        kernel = np.stack([np.interp(places, range(4), row) for row in array(cycle).T], 1)
        kernel -= kernel.mean(0)
        kernel /= size * np.sqrt((kernel**2).sum() / size)
        for t, tap in itertools.product(range(11), range(size)):
            if 0 <= (u := t + tap - (size - 1) // 2) < 11:
                expected[t, column] += kernel[tap] @ array(tokens[u])
    assert_close(
        fca.granularity_convolution(tokens[None], cycle[None, None], sizes)[0, 0], expected
    )


@pytest.mark.parametrize("k", [3, 10])
def test_the_bank_returns_the_nearest_cycles_of_other_videos(k):
    bank = fca.KnowledgeBank(5)
    bank.cycles, bank.owners = torch.randn(7, 4, 5), torch.tensor([0, 1, 2, 3, 4, 5, 0])
    distances, places = bank(bank.cycles[:1], torch.tensor([0]), k)
    order = sorted(range(1, 6), key=lambda i: np.linalg.norm(bank.cycles[i] - bank.cycles[0]))
    assert places[distances.isfinite()].tolist() == order[:k]


@pytest.mark.parametrize("mode", ["attention", "average"])
def test_feature_fusion_pools_over_the_usable_cycles(mode):
    block, maps = make_head("fca", tka={"fusion": mode}).fusion, torch.randn(4, 6, 3)
    usable = array(maps[:3])
    strength = np.log(np.sqrt((usable[:, :5] ** 2).mean(1))) @ array(block.strength)
    bias = strength + array(block.rank_bias)[:3]
    attended = softmax(usable @ array(block.score) + bias[:, None], axis=0)[..., None] * usable
    expected = attended.sum(0) if mode == "attention" else usable.mean(0)
    assert_close(
        block(maps[None], torch.arange(4)[None] < 3, torch.arange(6)[None] < 5)[0], expected
    )


def test_a_neighbours_map_does_not_depend_on_the_size_of_the_videos_first_cycle():
    head, batch = make_head("fca"), Batch.of([make_sample(20)], CPU)
    with torch.no_grad():
        head.refresh(Phase("tka"), [make_sample(9, seed=1)])
        tokens, first = head.encode(batch)
        usual, large = (
            head.retrieve(fca._in_units_of(cycle, tokens), cycle, batch).maps[0, :, 2:-2]
            for cycle in (first, 3 * first)
        )
    assert array(large[1]) == pytest.approx(array(usual[1]), abs=1e-3)
    assert array(3 * large[0]) == pytest.approx(array(usual[0]), abs=1e-3)


def test_the_terms_of_fc_v_add_up_to_cross_attention():
    head, batch = make_head("fc-v"), Batch.of([make_sample(13)], CPU)
    tokens, first = head.encode(batch)
    assert torch.equal(first, tokens[:, 2:6])
    expected = F.scaled_dot_product_attention(
        head.query(first), head.key(tokens), head.value(tokens)
    )
    assert_close(head.relate(tokens, first, batch)[0].mean(0), array(expected).ravel())


@pytest.mark.parametrize("length", [6, 37])
def test_v_v_equals_convolving_and_pooling_the_whole_similarity_matrix(length):
    head, batch = make_head("v-v"), Batch.of([make_sample(length)], CPU)
    tokens, first = head.encode(batch)
    similarity = head.query(tokens) @ head.key(tokens).mT / 8
    maps = F.conv2d(similarity, head.conv.weight.permute(0, 3, 2, 1), head.conv.bias, padding=1)
    expected = F.adaptive_avg_pool1d(maps, 16).transpose(0, 1).flatten(1)
    assert_close(head.relate(tokens, first, batch)[0], array(expected))


@pytest.mark.parametrize("name", ["fc-v", "v-v"])
def test_adaptation_is_gradient_descent_on_the_first_cycle_and_leaves_no_trace(name):
    head, sample = make_head(name, adapt={"steps": 3, "lr": 0.05}), make_sample(14)
    twin, batch = copy.deepcopy(head), Batch.of([sample], CPU)
    optimiser = torch.optim.SGD(twin.predictor.parameters(), 0.05)
    for _ in range(3):
        optimiser.zero_grad()
        (twin(batch)[0, 2:6] - torch.from_numpy(FIRST_CYCLE)).square().mean().backward()
        optimiser.step()
    with torch.no_grad():
        head.count(make_sample(9, seed=1))
        adapted = head.count(sample).density
    assert_close(twin(batch)[0], adapted)
    assert np.abs(array(head(batch))[0] - adapted).max() > 1e-3


@pytest.mark.parametrize("stem", ["light", "paper"])
@pytest.mark.parametrize("name", ["htrm", "transrac", "fca", "fc-v", "v-v"])
def test_a_videos_density_does_not_depend_on_its_batch(name, stem):
    head, is_uniform = make_head(name, grid=2, stem=stem), name in ("htrm", "transrac")
    lengths = [64] * 3 if is_uniform else [4, 50, 7, 22]
    samples = [make_sample(n, 3 if is_uniform else 1, i, 2) for i, n in enumerate(lengths)]
    with torch.no_grad():
        head.refresh(Phase("tka"), samples)
        together = head(Batch.of(samples, CPU))
        for sample, row in zip(samples, together, strict=True):
            alone = array(head(Batch.of([sample], CPU))[0])
            assert_close(row, np.pad(alone, (0, len(row) - len(alone))))


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        *(("htrm", {key: False}) for key in ("context", "fusion", "by_lag", "softplus")),
        *(("htrm", {"similarity": mode}) for mode in ("none", "self-attention", "dual-softmax")),
        ("htrm", {"drop": "element"}),
        ("htrm", {"drop_rate": 1}),
        ("htrm", {"context_reach": 4}),
        ("htrm", {"heads": 8}),
        ("htrm", {"scales": [1, 8]}),
        ("transrac", {"scales": 4}),
        ("fca", {"kernels": [2, 3, 4, 5, 6]}),
        ("fca", {"tka.k": 1}),
        ("fca", {"tka.fusion": "max"}),
        ("fca", {"tka.fusion": "average"}),
        ("fca", {"loss.density": 0}),
        ("fca", {"motion": False}),
        ("fca", {"output": "density"}),
        ("fca", {"supervise": "first"}),
    ],
)
def test_every_ablation_changes_the_loss(name, setting):
    def loss(head):
        views = len(head.settings.views("fca" if name == "fca" else "htrm"))
        samples = [make_sample(64, views, seed) for seed in range(3)]
        with torch.no_grad():
            head.refresh(Phase("tka"), samples)
            return head.train().loss(samples, np.random.default_rng(0)).item()

    ablated = loss(make_head(name, **setting))
    assert np.isfinite(ablated) and ablated != loss(make_head(name))
