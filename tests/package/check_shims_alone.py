"""The live processor, installed without the server, records a real agent in a running receiver."""

import subprocess

from tests.package.check_installs import built_wheel, environment_with
from tests.receiver.command_line import ROOT
from tests.receiver.serving import Serving
from tests.shims.scripted_agent import PROMPT


def test_an_agent_with_only_the_shims_is_recorded(tmp_path):
    wheel = built_wheel(ROOT / "shims", tmp_path)
    python = environment_with(tmp_path, f"vac-shims[agents] @ {wheel.as_uri()}") / "python"
    with Serving(tmp_path / "receiver") as service:
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": service.endpoint}
        subprocess.run([python, ROOT / "tests/shims/scripted_agent.py"], cwd=tmp_path, env=variables, check=True)
        (vcon,) = service.wait_for_vcons()
    assert [turn["body"] for turn in vcon["dialog"]] == [PROMPT, "Looking.", "Room 4, with soup."]
