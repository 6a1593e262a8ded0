from types import SimpleNamespace

from weaktag import throttle


def test_a_throttle_is_due_once_in_each_interval(monkeypatch):
    now = 0
    monkeypatch.setattr(throttle, "time", SimpleNamespace(monotonic=lambda: now))
    every_ten, due = throttle.Throttle(10), []
    while (now := now + 1) < 40:
        if now == 25:
            every_ten.restart()
        if every_ten.due():
            due.append(now)
    assert due == [10, 20, 35]
