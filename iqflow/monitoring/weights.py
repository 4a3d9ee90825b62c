"""Opens a build folder with another model loaded, be it a core's or a monitor's."""

from iqflow.artifacts.build_dir import BuildFolder
from iqflow.common.errors import InputError
from iqflow.flow.load import Model
from iqflow.flow.weights import with_weights
from iqflow.monitoring.classifier import monitor_spec
from iqflow.quant.monitor.spec import MonitorSpec
from iqflow.quant.program import Program


def loaded(built: BuildFolder | None, weights: "Model | None") -> BuildFolder | None:
    """Returns the build with the model `weights` loaded, or as it is if that is None."""
    if weights is None:
        return built
    if built is None:
        raise InputError("--weights is for a build folder; give one that `iqflow build --loadable` wrote")
    return load_into(built, weights)


def load_into(built: BuildFolder, weights: Model) -> BuildFolder:
    """Returns the build as it is once the model `weights` has been loaded."""
    return with_weights(built, weights, _spec_for)


def _spec_for(built: BuildFolder, program: Program) -> MonitorSpec:
    assert built.build.monitor
    assert built.build.loadable
    old = built.build.monitor.spec
    new = monitor_spec(program, old.signals, old.slot_blocks, built.build.loadable.unknown)
    if (new.noise_class, new.candidates) != (old.noise_class, old.candidates):
        raise InputError(
            "the model does not fit the monitor: one of them has learnt `unknown` and the other has not, or "
            "their class `noise` has another place; build a monitor for it with `iqflow build --loadable`"
        )
    return new
