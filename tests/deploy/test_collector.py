import pytest
import yaml

from tests.deploy.tools import DEPLOY

CONFIG = yaml.safe_load((DEPLOY / "collector.yaml").read_text())
PIPELINES = CONFIG["service"]["pipelines"]


@pytest.mark.parametrize("kind", ["receivers", "processors", "exporters"])
def test_the_pipelines_use_exactly_the_components_that_are_defined(kind):
    assert {name for pipeline in PIPELINES.values() for name in pipeline.get(kind, [])} == CONFIG[kind].keys()


@pytest.mark.parametrize("signal", ["traces", "logs"])
def test_each_signal_goes_to_the_backend_and_unprocessed_through_a_lasting_queue_to_us(signal):
    ours, theirs = PIPELINES[f"{signal}/vac"], PIPELINES[f"{signal}/backend"]
    assert ours["receivers"] == theirs["receivers"]
    assert "processors" not in ours
    (exporter,) = (CONFIG["exporters"][name] for name in ours["exporters"])
    assert exporter["retry_on_failure"] == {"enabled": True, "max_elapsed_time": "0s"}
    assert exporter["sending_queue"]["block_on_overflow"]
    assert exporter["sending_queue"]["storage"] in CONFIG["service"]["extensions"]
