import os

import pytest
from hypothesis import HealthCheck, settings

import streamlr
from streamlr._kernels.base.simd import choose_path
from streamlr.cli.sample import sample_files
from streamlr.reading import streams
from tests.support import ROWS, index_of

settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=3000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Each test runs in an empty folder, with a cache of its own."""
    for name in [name for name in os.environ if name.startswith("STREAMLR_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("COLUMNS", "1000")  # so that no table is cut to fit pytest's terminal
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("STREAMLR_CACHE", str(tmp_path / "cache"))


@pytest.fixture(params=["best", "portable"])
def each_path(request):
    choose_path(request.param == "portable")
    yield
    choose_path(False)


@pytest.fixture
def chunk_bytes(monkeypatch):
    return lambda size: monkeypatch.setattr(streams, "CHUNK_BYTES", size)


@pytest.fixture(scope="session")
def glove(tmp_path_factory):
    return index_of(sample_files()["vectors.txt"].encode(), tmp_path_factory.mktemp("vectors")).path


@pytest.fixture(scope="session")
def model():
    return streamlr.train(ROWS)


@pytest.fixture(scope="session")
def model_path(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("models") / "reviews.model")
    return str(path)
