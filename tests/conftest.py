import os

import pytest

# As `serve` does. Otherwise gRPC starts a thread in each forked child, which can crash before the child's exec.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program that a test needs, so a skip there means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("FAIL_ON_SKIP"):
        _, _, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"FAIL_ON_SKIP is set. {reason}"
    return report
