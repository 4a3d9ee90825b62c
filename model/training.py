"""The whole of training: float, fold, QAT, score and export, resumable after any epoch."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from iqflow.common.errors import InputError
from iqflow.common.files import read_bytes, write_bytes, write_json
from iqflow.common.progress import log
from iqflow.model import checkpoint
from iqflow.model.checkpoint import Checkpoint
from iqflow.model.config import Config, Network
from iqflow.model.config_file import as_table, load_config
from iqflow.model.dataset import Dataset
from iqflow.model.evaluation import score
from iqflow.model.export import to_qonnx
from iqflow.model.fitting import Phase, fit_epoch, float_phase, qat_phase
from iqflow.model.float_network import FloatNetwork
from iqflow.model.folding import fold_into
from iqflow.model.labelled import read_labelled, split
from iqflow.model.layers import lay_out
from iqflow.model.quant_network import quant_network
from iqflow.model.sources import Generated, Recorded, Source

FORMAT = 1

_CALIBRATION_SAMPLES = 2**19


def train(out: Path, *, config: Path | None = None, data: Path | None = None) -> dict[str, Any]:
    """Writes `model.onnx` and `train.json` into `out`, and returns the latter.

    It trains on the reference task, or on the labelled frames in `data`. The same call again resumes.
    """
    out = Path(out)
    recipe = load_config(None if config is None else Path(config), own_data=data is not None)
    source: Source = Generated(recipe)
    if data is not None:
        source = Recorded(recipe, *split(read_labelled(Path(data)), seed=recipe.seed))
    layers = lay_out(recipe.network, length=source.length, classes=len(source.classes))

    with _isolated_torch(recipe):
        trained, quantized = FloatNetwork(layers), quant_network(layers, recipe.network)
        run = _Run(out / checkpoint.file_name(recipe, source.fingerprint), recipe, source)
        run.complete(float_phase(trained, recipe.training))
        if "QAT" not in run.state.networks:
            frames = source.epoch(recipe.training.epochs).frames[: _CALIBRATION_SAMPLES // source.length + 1]
            fold_into(quantized, trained, torch.from_numpy(frames))
        run.complete(qat_phase(quantized, recipe.training))
        log.info("scoring on unseen frames")
        scores = _scores(trained, quantized, source)
        model = to_qonnx(quantized, (1, 2, source.length), _metadata(recipe, source))

    report = {
        "format": FORMAT,
        "config": as_table(recipe),
        "data": None if data is None else Path(data).name,
        "classes": source.classes,
        "frame_samples": source.length,
        **scores,
        **run.times(),
        "checkpoint": run.path.name,
    }
    write_bytes(out / "model.onnx", model)
    write_json(out / "train.json", report)
    return dict(json.loads(json.dumps(report)))


def load_module(folder: Path) -> nn.Sequential:
    """The Brevitas module that `folder`/model.onnx was exported from, in eval mode."""
    path = Path(folder) / "train.json"
    try:
        report = json.loads(read_bytes(path))
        if report["format"] != FORMAT:
            raise InputError(f"{path} has format {report['format']!r}, not {FORMAT}; train it again")
        table = report["config"]["network"]
        keys: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in table.items()}
        network = Network(**keys)
        with torch.random.fork_rng(devices=[]):
            layers = lay_out(network, length=report["frame_samples"], classes=len(report["classes"]))
            module = quant_network(layers, network)
        module.load_state_dict(checkpoint.load(path.with_name(report["checkpoint"])).networks["QAT"])
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(f"{path} does not describe a finished training; run `iqflow train` again") from error
    return module.eval()


class _Run:
    """Takes phases through their epochs, with a checkpoint after each."""

    def __init__(self, path: Path, recipe: Config, source: Source) -> None:
        self.path, self._recipe, self._source = path, recipe.training, source
        self.state = checkpoint.load(path) if path.is_file() else Checkpoint()
        self._wall_origin = time.monotonic() - self.state.seconds
        self._cpu_origin = time.process_time() - self.state.cpu_seconds
        if self.state.epochs_done:
            log.info("resuming from %s, after epoch %d", path, self.state.epochs_done)
        elif any(other != path for other in path.parent.glob("checkpoint-*.pt")):
            log.warning(
                "%s holds checkpoints of another config or data: keeping them, starting anew", path.parent
            )
        checkpoint.save(path, self.state)  # An unwritable folder should fail now, not after an epoch.

    def times(self) -> dict[str, float]:
        """Summed over every sitting of this run."""
        return {
            "seconds": round(time.monotonic() - self._wall_origin, 1),
            "cpu_seconds": round(time.process_time() - self._cpu_origin, 1),
        }

    def complete(self, phase: Phase) -> None:
        if phase.name in self.state.networks:
            phase.network.load_state_dict(self.state.networks[phase.name])
        if phase.epochs.start < self.state.epochs_done < phase.epochs.stop:
            for optimizer, saved in zip(phase.optimizers, self.state.optimizers, strict=True):
                optimizer.load_state_dict(saved)
        if not phase.epochs:
            self._save(phase)
        total = self._recipe.epochs + self._recipe.qat_epochs
        for number, data in _prefetched(self._source, range(self.state.epochs_done, phase.epochs.stop)):
            loss = fit_epoch(
                phase, number, data, batch=self._recipe.batch, log_emphasis=self._source.log_emphasis
            )
            self.state = replace(self.state, epochs_done=number + 1)
            self._save(phase)
            log.info(
                "epoch %d of %d (%s): loss %.3f, %d s",
                number + 1,
                total,
                phase.name,
                loss,
                self.state.seconds,
            )

    def _save(self, phase: Phase) -> None:
        self.state = Checkpoint(
            epochs_done=self.state.epochs_done,
            networks={**self.state.networks, phase.name: phase.network.state_dict()},
            optimizers=[optimizer.state_dict() for optimizer in phase.optimizers],
            **self.times(),
        )
        checkpoint.save(self.path, self.state)


def _prefetched(source: Source, numbers: range) -> Iterator[tuple[int, Dataset]]:
    """Makes the next epoch's frames on another core while this one trains."""
    if not numbers:
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(source.epoch, numbers[0])
        for number in numbers:
            data = coming.result()
            if number + 1 in numbers:
                coming = pool.submit(source.epoch, number + 1)
            yield number, data


@contextmanager
def _isolated_torch(recipe: Config) -> Iterator[None]:
    """Sets the recipe's seed and thread count, and gives the caller's back afterwards."""
    threads = torch.get_num_threads()
    torch.set_num_threads(recipe.training.threads)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.manual_seed(recipe.seed)
            yield
    finally:
        torch.set_num_threads(threads)


def _scores(trained: nn.Module, quantized: nn.Module, source: Source) -> dict[str, Any]:
    headline = score(quantized, source.test())
    return {
        "accuracy": headline.accuracy,
        "float_accuracy": score(trained, source.test()).accuracy,
        "test_frames": len(headline.labels),
        "accuracy_by_class": headline.by_class(source.classes),
        "accuracy_by_snr": score(quantized, source.sweep()).by_snr(),
    }


def _metadata(recipe: Config, source: Source) -> dict[str, str]:
    return {"classes": json.dumps(source.classes), "input_rms": "1.0", **as_table(recipe)["hardware"]}
