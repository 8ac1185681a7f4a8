import pytest
from threadpoolctl import threadpool_limits

pytest.register_assert_rewrite("exporting.clinic")


@pytest.fixture(scope="module", autouse=True)
def with_one_blas_thread():
    """On busy cores, BLAS's threads spend seconds waiting for each other over small matrices."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
