import copy
import json

import pytest

import iqflow
from tests.compat.surface import SNAPSHOT, breaks, surface


def test_no_public_name_argument_or_flag_has_gone_or_changed():
    assert breaks(json.loads(SNAPSHOT.read_text()), surface()) == []


def test_every_public_name_is_documented():
    assert [name for name in iqflow.__all__ if not getattr(iqflow, name).__doc__] == []


@pytest.mark.parametrize(
    ("edit", "found"),
    [
        (lambda now: now["names"].update(novel={"folder": {"required": True}}), []),
        (lambda now: now["commands"]["sim"].update({"--novel": {"required": False}}), []),
        (
            lambda now: now["commands"]["sim"].update({"--novel": {"required": True}}),
            ["/commands/sim/--novel is new, and required"],
        ),
        (lambda now: now["commands"]["sim"].pop("--frames"), ["/commands/sim/--frames is gone"]),
        (
            lambda now: now["names"]["run"]["out"].update(position=1),
            ["/names/run/out/position was 0, and is 1"],
        ),
    ],
)
def test_additions_pass_and_breaks_do_not(edit, found):
    edit(edited := copy.deepcopy(before := surface()))
    assert breaks(before, edited) == found
