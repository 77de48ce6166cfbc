"""A folder of trained networks: one for each fold, and the one that is shipped."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec
import torch
from safetensors.torch import load_file, save

from data.errors import PipelineError
from data.sources.content import content_hash
from data.support import files
from heads.dense.head import DenseHead
from heads.dense.network import SHIPPED_WEIGHTS, PeriodNetwork, load_network
from heads.evaluation.builtin import BUILTIN_VIDEOS, list_videos
from heads.runs.model import Builtin
from recipes.datasets import FOLDS, Clip, training_fingerprint
from recipes.features import POSES, made_features, real_features, refilmed_features
from recipes.training.calibration import calibrate, held_out_scores
from recipes.training.embedding import EMBEDDING_UPDATES, train_embeddings
from recipes.training.loop import FINE_TUNING, train_networks
from recipes.training.recordings import recordings_of

START = Path(__file__).with_name("start.safetensors")  # trained on generated trajectories alone
_RECORD, _CHECKPOINT = "record.json", "checkpoint.safetensors"


class Record(msgspec.Struct, frozen=True):
    """How a folder's networks were trained."""

    start_sha256: str
    continues_sha256: str | None  # the weights from which the network on all folds started
    seed: int
    updates: int
    torch: str
    features: list[str]
    drawn: int
    clips: dict[str, int]  # the number of training clips from each source
    labels: str  # see `training_fingerprint`
    only_fold: int | None  # A trial trains only the network that does not see this fold.


class Candidate(Builtin):
    """`builtin` with other weights. `pipeline.Counter` takes it as its run."""

    def __init__(self, weights: Path) -> None:
        super().__init__("cpu")
        self.weights = weights

    def _load_head(self) -> DenseHead:
        head = DenseHead(self.settings)
        head.network = load_network(self.weights)
        return head


def weights_file(folder: Path, fold: int | None) -> Path:
    """The network that did not see a fold. For None, the one that saw all folds."""
    return folder / ("all.safetensors" if fold is None else f"fold-{fold}.safetensors")


def train(
    clips: Sequence[Clip],
    work: Path,
    out: Path,
    *,
    encoders: Sequence[str],
    drawn: int,
    updates: int,
    seed: int,
    start: Path = START,
    continues: Path | None = None,
    only_fold: int | None = None,
) -> None:
    """Train and calibrate the networks in `out`, or resume doing so.

    The network on all folds `continues` from other weights, if given. They may have seen any fold.
    """
    sizes = dict(Counter(clip.source.name for clip in clips if clip.is_trained_on))
    facts = seed, updates, str(torch.__version__), [*encoders, POSES], drawn, sizes
    record = Record(
        digest(start),
        digest(continues) if continues else None,
        *facts,
        training_fingerprint(clips),
        only_fold,
    )
    if weights_file(out, only_fold).exists():
        raise PipelineError(f"{out} holds finished networks. Name a new folder.")
    if (out / _RECORD).exists() and _read_record(out) != record:
        raise PipelineError(f"{out} was begun with other labels or options. Name a new folder.")
    out.mkdir(parents=True, exist_ok=True)
    _write_json(out / _RECORD, record)

    real, made = real_features(clips, work, encoders), made_features(clips, work, encoders, drawn)
    refilmed = refilmed_features(clips, work)
    torch.set_num_threads(1)  # Sums then come out the same whatever the number of cores.
    recordings = recordings_of(real, refilmed, made, load_start(start))
    every_fold = [*range(FOLDS), None]
    embeddings = train_embeddings(recordings, every_fold, min(updates, EMBEDDING_UPDATES), seed)
    folds = every_fold if only_fold is None else [only_fold]
    starts = {f: load_start(continues if continues and f is None else start) for f in folds}
    for fold, network in starts.items():
        network.pose_embedding.load_state_dict(embeddings[fold].state_dict())
    networks = train_networks(
        starts, recordings, embeddings, FINE_TUNING, updates, seed, out / _CHECKPOINT
    )
    if only_fold is None:
        calibrate(networks, list(held_out_scores(networks, recordings)))
    else:  # Calibration needs the other folds' networks.
        regressions = dict(load_network().named_buffers(recurse=False))
        networks[only_fold].load_state_dict(regressions, strict=False)
    for fold in folds:  # The last file marks the folder as finished.
        save_network(networks[fold], weights_file(out, fold))
    (out / _CHECKPOINT).unlink(missing_ok=True)


def load_start(weights: Path = START) -> PeriodNetwork:
    """Load starting weights. They need no pose embedding, and their regressions are not used."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = PeriodNetwork()
    learned = dict(network.named_parameters())
    tensors = {name: tensor for name, tensor in load_file(weights).items() if name in learned}
    network.load_state_dict(tensors, strict=False)
    return network.eval()


def require_trained_on(folder: Path, clips: Sequence[Clip]) -> Record:
    """With other clips or folds, a network might be tested on a clip that it was trained on."""
    record = _read_record(folder) if (folder / _RECORD).exists() else None
    if not record or not weights_file(folder, record.only_fold).exists():
        raise PipelineError(f"{folder} holds no finished networks. Run 'python -m recipes train'.")
    if record.labels != training_fingerprint(clips):
        raise PipelineError(f"The clips or their labels have changed since {folder} was trained.")
    return record


def ship(
    folder: Path,
    clips: Sequence[Clip],
    weights: Path = SHIPPED_WEIGHTS,
    videos: Path = BUILTIN_VIDEOS,
) -> None:
    """Put the network that saw all folds in the package, with its record and its list of videos."""
    record = require_trained_on(folder, clips)
    if record.only_fold is not None:
        raise PipelineError(f"{folder} is a trial on one fold. Train without --fold.")
    hashes = [content_hash(clip.row.path) for clip in clips if clip.is_trained_on]
    files.write_whole(weights, weights_file(folder, None).read_bytes())
    described = {"sha256": digest(weights), **msgspec.structs.asdict(record)}
    _write_json(weights.with_suffix(".json"), described)
    list_videos(videos, hashes)


def save_network(network: PeriodNetwork, path: Path) -> None:
    files.write_whole(path, save(network.state_dict()))


def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _read_record(folder: Path) -> Record:
    return msgspec.json.decode((folder / _RECORD).read_bytes(), type=Record)


def _write_json(path: Path, value: object) -> None:
    files.write_whole(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")
