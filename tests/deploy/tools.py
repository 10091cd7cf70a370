"""The programs that check the deployment files. .ci/deploy installs them."""

import os
import shutil
import subprocess

import pytest

from tests.receiver.command_line import ROOT

DEPLOY = ROOT / "deploy"


def missing(tool):
    (pytest.fail if os.environ.get("REQUIRE_DEPLOY_TOOLS") else pytest.skip)(f"needs {tool}: run .ci/deploy")


def output_of(tool, *arguments, **variables):
    if not shutil.which(tool):
        missing(tool)
    done = subprocess.run([tool, *arguments], cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
