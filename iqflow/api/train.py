"""Trains a quantized classifier, and exports it as QONNX."""

from pathlib import Path

from torch import nn

from iqflow.common.files import PathLike
from iqflow.flow.fine_tuning import GraphQuantizer
from iqflow.flow.pricing import PlannerPricing
from iqflow.model.train_record import TRAINED_MODEL
from iqflow.model.training import run as training
from iqflow.monitoring.training import through_monitor
from iqflow.text.result import Result


def train(
    out: PathLike,
    *,
    config: PathLike | None = None,
    data: PathLike | None = None,
    start_from: PathLike | nn.Module | None = None,
    device: str | None = None,
    keep_classes: bool = False,
    module: nn.Module | None = None,
) -> Result:
    """Writes model.onnx and train.json into `out`, and returns the latter. The same call again resumes.

    `config` is a TOML file with what differs from the default recipe. `data` is a file of labelled
    frames; without it, the frames are generated. `start_from` is what to fine-tune: a shipped model's name,
    the folder of an earlier training, or the module that `iqflow.model.training.load_module` made of one.
    With `keep_classes`, the classes of `data` join that model's, rather than replace them.
    `device` is "cpu", "cuda" or "mps"; by default a GPU, if any.

    `module` is a float PyTorch or a Brevitas module, from frames (batch, 2, length) to logits. A copy of it
    is trained in place of the recipe's network. A float one is then quantized to the recipe's widths and
    trained on, and its float twin is kept as float.onnx.
    """
    report = training.train(
        Path(out),
        config=None if config is None else Path(config),
        data=None if data is None else Path(data),
        start_from=start_from,
        device=device,
        keep_classes=keep_classes,
        through_monitor=through_monitor,
        pricing=PlannerPricing.of,
        module=module,
        quantizer=GraphQuantizer(),
    )
    lines = [
        f"accuracy:   {report['accuracy']:.2%} as integers, on {report['test_frames']:,} unseen frames",
        f"model:      {Path(out) / TRAINED_MODEL}",
    ]
    return Result(report, "\n".join(lines))
