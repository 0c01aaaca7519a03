import pytest

from trimproxy.budgets.correction import HIGHEST_SCALE, HOLD_SECONDS, Corrections
from trimproxy.store.learnt import Learnt

GROWING = range(1000, 5000, 250)


class Worker:
    def __init__(self, margin=1.0, learnt=None):
        self.now, self.margin = 1e9, margin
        self.corrections = Corrections(learnt or Learnt(), lambda: self.now)

    def hears(self, ratio, sizes=GROWING):
        for size in sizes:
            self.corrections.observe("m", counted=size, reported=round(size * ratio), margin=self.margin)
        return self.corrections.scale("m", self.margin)


def test_the_scale_rises_once_two_requests_agree():
    worker = Worker()
    assert worker.hears(1.3, [1000]) == 1
    assert 1.3 <= worker.hears(1.3, [1000]) < 1.3 * 1.1
    assert worker.corrections.scale("another", 1.15) == 1.15


def test_one_odd_request_changes_nothing():
    worker = Worker()
    worker.hears(1)
    assert worker.hears(3, [100_000]) == 1


@pytest.mark.parametrize(("ratio", "sizes"), [(2, [100] * 20), (50, GROWING), (0.1, GROWING), (1.015, GROWING)])
def test_short_prompts_wild_reports_and_small_errors_are_ignored(ratio, sizes):
    assert Worker().hears(ratio, sizes) == 1


def test_the_scale_is_bounded():
    assert Worker().hears(7) == HIGHEST_SCALE


def test_noise_does_not_move_the_scale():
    worker = Worker()
    settled = worker.hears(1.28)
    for turn in range(50):
        worker.now += 100
        assert worker.hears(1.18 + turn % 5 * 0.025, [1000 + 100 * turn]) == settled


def test_the_margin_falls_only_on_ample_evidence():
    worker = Worker(margin=1.15)
    assert worker.hears(1, GROWING[:7]) == 1.15
    assert worker.hears(1, GROWING[7:8]) == 1


def test_an_upstream_that_truncates_in_silence_lowers_nothing():
    worker = Worker(margin=1.15)
    for size in range(4100, 7000, 100):
        assert worker.hears(4096 / size, [size]) == 1.15


def test_a_worker_does_not_lower_what_another_needs():
    shared = Learnt()
    dense, plain = Worker(learnt=shared), Worker(learnt=shared)
    needed = dense.hears(2)
    assert plain.hears(1) == needed == 2
    plain.now += HOLD_SECONDS + 1
    assert plain.hears(1) == 1
