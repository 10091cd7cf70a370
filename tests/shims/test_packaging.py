import tomllib
from pathlib import Path

from mapping.version import VERSION

ROOT = Path(__file__).parent.parent.parent


def test_the_shims_are_released_with_the_receiver_and_under_its_licence():
    assert tomllib.loads((ROOT / "shims/pyproject.toml").read_text())["project"]["version"] == VERSION
    assert (ROOT / "shims/LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()
