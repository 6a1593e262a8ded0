import errno
import os

import pytest

from weaktag.errors import WeaktagError
from weaktag.review.answers import Answer, AnswerLog, NotSavedError

YES, NO = (Answer(kind="term", text="maize", type=label) for label in ("CROP", "O"))
SENTENCE = Answer(kind="sentence", text="🌽 玉米\u2028grows.\n", spans=((2, 4, "CROP"),))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "answers.jsonl"


def answers(log):
    return [saved.answer for saved in log.answers.current.values()]


def test_the_latest_answer_counts_and_undo_and_redo_only_add_a_line(path):
    log = AnswerLog(path)
    last = [log.add(answer) for answer in (YES, SENTENCE, NO)][-1]
    assert answers(AnswerLog(path)) == answers(log) == [SENTENCE, NO]
    before = path.read_bytes()
    log.undo(last)
    assert answers(AnswerLog(path)) == answers(log) == [YES, SENTENCE]
    assert path.read_bytes().startswith(before)
    log.redo(last)
    assert answers(AnswerLog(path)) == answers(log) == [SENTENCE, NO]


def test_an_answer_that_the_disk_does_not_confirm_is_refused_and_leaves_no_trace(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    log = AnswerLog(path)
    log.add(YES)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(NotSavedError, match="No space left"):
            log.add(NO)
    assert answers(log) == [YES]
    log.add(SENTENCE)
    assert answers(AnswerLog(path)) == [YES, SENTENCE]


def test_a_log_that_was_removed_or_changed_meanwhile_takes_no_answer(path):
    log = AnswerLog(path)
    path.write_text("")
    with pytest.raises(NotSavedError, match="another program"):
        log.add(YES)
    path.unlink()
    with pytest.raises(NotSavedError, match="No such file"):
        log.add(YES)


@pytest.mark.parametrize(("cut", "kept"), [(1, [YES, SENTENCE]), (9, [YES]), (48, [YES])])
def test_a_line_that_a_kill_cut_short_costs_no_other(path, cut, kept):
    log = AnswerLog(path)
    log.add(YES)
    log.add(SENTENCE)
    path.write_bytes(path.read_bytes()[:-cut])
    other = Answer(kind="term", text="rice")
    AnswerLog(path).add(other)
    assert answers(AnswerLog(path)) == [*kept, other]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": ', '"format": 9', "Upgrade weaktag"),
        ('"maize"', "maize", "line 2"),
        ("[2, 4,", "[2, 400,", "line 3"),
        ("[2, 4,", "[2, 3.5,", "line 3"),
        ('"term"', '"word"', "line 2"),
        ('"type"', '"label"', "line 2"),
        ("weaktag review", "other", "line 1"),
    ],
)
def test_a_newer_or_damaged_log_is_refused_untouched(path, old, new, message):
    log = AnswerLog(path)
    log.add(YES)
    log.add(SENTENCE)
    path.write_bytes(content := path.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(WeaktagError, match=message):
        AnswerLog(path)
    assert path.read_bytes() == content
