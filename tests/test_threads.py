"""Sharing the cores between BLAS and the backbone."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import photo
from threadpoolctl import ThreadpoolController

import igre
from igre.learning.learner import Learner
from igre.system import threads


@pytest.fixture
def blas_threads(monkeypatch):
    """Gives BLAS two threads, and returns what tells how many it has."""
    blas = ThreadpoolController().select(internal_api="openblas")
    if not blas.info():
        pytest.skip("NumPy does not use OpenBLAS")
    monkeypatch.setattr(threads, "_libraries", lambda: blas)
    with ThreadPoolExecutor(1) as other:  # a thread that lives on would keep control of the limit
        limit = other.submit(blas.limit, limits=2).result()
    yield lambda: {one["num_threads"] for one in blas.info()}
    with ThreadPoolExecutor(1) as other:
        other.submit(limit.restore_original_limits).result()


def test_photos_are_scored_on_one_blas_thread(tiny, photos, blas_threads, monkeypatch):
    (model := igre.Classifier(tiny)).learn(photos)
    seen, judge = [], Learner.judge
    monkeypatch.setattr(
        Learner, "judge", lambda *given: seen.append(blas_threads()) or judge(*given)
    )
    model.predict([photo("red"), photo("blue")])
    assert seen == [{1}, {1}] and blas_threads() == {2}


def test_callers_that_overlap_leave_the_limit_as_it_was(blas_threads):
    first, second = threads.one_blas_thread(), threads.one_blas_thread()
    with ThreadPoolExecutor(1) as other:
        with first:
            other.submit(second.__enter__).result()
            assert blas_threads() == {1}
        other.submit(second.__exit__, None, None, None).result()
    assert blas_threads() == {2}
