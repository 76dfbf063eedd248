"""Settings that must be in place before TensorFlow, Prefect or a cloud client is imported."""

import gc
import importlib.util
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).parents[2] / "shared"

_prefect_home = tempfile.TemporaryDirectory(prefix="savedflow-test-home-")

os.environ.pop("PREFECT_API_URL", None)
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    PREFECT_HOME=_prefect_home.name,
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    TF_CPP_MIN_LOG_LEVEL="3",
    TF_ENABLE_ONEDNN_OPTS="0",
)

gc.set_threshold(200_000)  # TensorFlow and Prefect make millions of objects that stay

pytest_plugins = ["support.browser", "support.prefect_server", "support.stores"]

settings.register_profile(
    "quick",
    max_examples=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder with the corpus of real models and its tools, which a plain clone lacks."""
    if not (SHARED / "corpus").is_dir():
        pytest.skip("needs the corpus in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def corpus(shared):
    return shared / "corpus"


@pytest.fixture(scope="session")
def serving(shared):
    """``serving.run(folder, signature, inputs)`` uses the C++ loader, as TF Serving does."""
    spec = importlib.util.spec_from_file_location("serving", shared / "tools/serving_loader.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs all that needs the Prefect server, and each other file goes to one worker.

    Quick files come last, so that the workers end together.
    """
    items.sort(key=lambda item: not item.path.stem.endswith(("_slow", "_s3", "_tf", "_torch")))
    items.sort(key=lambda item: "prefect_server" not in item.fixturenames)
    for item in items:
        group = "prefect" if "prefect_server" in item.fixturenames else item.module.__name__
        item.add_marker(pytest.mark.xdist_group(group))
        if {"prefect_server", "shared"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def _forbid_skipping(report):
    """CI has all that any test needs, unless it lacks ../shared."""
    if report.skipped and not hasattr(report, "wasxfail") and os.getenv("CI") and SHARED.is_dir():
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]}. In CI, nothing may skip where {SHARED} exists."
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skipping((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skipping((yield))
