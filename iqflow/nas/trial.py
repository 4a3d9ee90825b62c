"""Tries one network: the planner estimates its cost, and only if it fits is it trained."""

import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, cast

import tomli_w
import torch

from iqflow.common.errors import InputError
from iqflow.common.files import read_bytes, write_bytes
from iqflow.flow.fine_tuning import GraphQuantizer
from iqflow.flow.planning import Goal, Planner
from iqflow.flow.pricing import PlannerPricing
from iqflow.hw.plan.cost.model import design_cost
from iqflow.model.config import Config, NetworkConfig
from iqflow.model.config_file import as_table
from iqflow.model.export import to_qonnx
from iqflow.model.iq import Dataset
from iqflow.model.networks.architecture import lay_out
from iqflow.model.networks.bn_folding import fold_into
from iqflow.model.networks.float_network import FloatNetwork
from iqflow.model.networks.quant_network import quant_network
from iqflow.model.train_record import TRAINED_MODEL
from iqflow.model.training.run import train_recipe
from iqflow.model.training.sources import FrameSource
from iqflow.quant.compiler import compile_model

RECIPE = "recipe.toml"


class InfeasibleNetworkError(InputError):
    """The planner finds no design for the network that meets the goal."""


class OutOfTimeError(Exception):
    """The budget ran out between two epochs. The checkpoint stays."""


@dataclass(frozen=True, eq=False)
class TrialRunner:
    """Plans and trains networks with the settings that all trials of a search share."""

    recipe: Config  # At its full length.
    short_recipe: Config  # As a trial trains.
    source: FrameSource
    goal: Goal
    deadline: float  # On the monotonic clock.
    device: str | None
    data_name: str | None

    def require_fit(self, network: NetworkConfig) -> None:
        """Plans the network with random weights, which cost about as much as trained ones."""
        if network.has_gates:  # It has a quantized form only once it is trained.
            return
        layers = lay_out(network, length=self.source.length, classes=len(self.source.classes))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            quantized = quant_network(layers, network)
            fold_into(quantized, FloatNetwork(layers), torch.randn(8, 2, self.source.length))
        self._hardware(to_qonnx(quantized, (1, 2, self.source.length)))

    def run(self, network: NetworkConfig, folder: Path) -> dict[str, Any]:
        """Trains into `folder`, adds the recipe of full length, and returns the accuracy and the cost."""
        self.require_fit(network)
        source = cast(FrameSource, _DeadlineSource(self.source, self.deadline))
        short = replace(self.short_recipe, network=network)
        report = train_recipe(
            folder,
            short,
            source,
            device=self.device,
            data_name=self.data_name,
            pricing=PlannerPricing.of,
            quantizer=GraphQuantizer(),
        )
        write_bytes(folder / RECIPE, tomli_w.dumps(as_table(replace(self.recipe, network=network))).encode())
        return {"accuracy": report["accuracy"], **self._hardware(read_bytes(folder / TRAINED_MODEL))}

    def _hardware(self, model: bytes) -> dict[str, Any]:
        program = compile_model(model).program
        try:
            planner = Planner(program, self.goal)
            design = planner.solution.design
        except InputError as error:
            raise InfeasibleNetworkError(str(error)) from error
        cost = design_cost(design)
        return {
            "area": cost.area(planner.solver.scale),
            "estimated": asdict(cost),
            "interval_cycles": design.interval,
            "latency_cycles": design.latency,
            "macs_per_frame": program.macs_per_frame,
        }


@dataclass(frozen=True)
class _DeadlineSource:
    """A source that gives no more epochs after the deadline."""

    source: FrameSource
    deadline: float

    def epoch(self, number: int) -> Dataset:
        if time.monotonic() > self.deadline:
            raise OutOfTimeError
        return self.source.epoch(number)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)
