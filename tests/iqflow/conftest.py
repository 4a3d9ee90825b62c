import json

import pytest

from iqflow.cli import main
from tests.networks.builder import Net


@pytest.fixture
def cli(capsys):
    """Runs a command that must end with `status`. Gives stdout, parsed after --json, or else stderr."""

    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        out, err = capsys.readouterr()
        assert "Traceback" not in err
        if status > 1:
            assert not out
            return err
        return json.loads(out) if "--json" in arguments else out

    return run


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    net = Net(2, 32)
    x = net.pool(net.block(net.quant(net.input, 8, 1 / 32, signed=True), 6, act_bits=8, bits=8), 2)
    x = net.pool(net.block(x, 8, act_bits=8, bits=8), 4)
    path = tmp_path_factory.mktemp("model") / "small net.onnx"
    path.write_bytes(net.export(net.dense(x, 3, bits=8), classes='["BPSK", "16QAM", "*/ endmodule"]'))
    return path
