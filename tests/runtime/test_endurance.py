"""Memory stays flat in a process that lives long. Each case has a fresh process to itself."""

import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from support.front import DIGITS, PAIR, python, session

import sard

PICTURES = {"pictures": np.zeros((200, 1, 8, 8), np.float32)}


def resident_kilobytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4


def runs():
    pair = session(PAIR)
    feeds = [dict.fromkeys("ab", np.ones((rows, 2), np.float32)) for rows in range(1, 21)]
    return lambda i: pair.run(None, feeds[i // 10 % 20])


def loads():
    return lambda _: sard.InferenceSession(DIGITS).run(None, PICTURES)


def threads():
    digits = sard.InferenceSession(DIGITS)

    def four_at_once(_):
        callers = [threading.Thread(target=digits.run, args=(None, PICTURES)) for _ in range(4)]
        for caller in callers:
            caller.start()
        for caller in callers:
            caller.join()

    return four_at_once


@pytest.mark.parametrize(("case", "count"), [(runs, 1_000_000), (loads, 1000), (threads, 250)])
def test_memory_stays_flat(case, count):
    tests = Path(__file__).parents[1]
    words = ["-m", "runtime.test_endurance", case.__name__, count]
    assert int(python(*words, cwd=tests).stdout) < 1024


if __name__ == "__main__":
    step, count = globals()[sys.argv[1]](), int(sys.argv[2])
    sizes = []
    for rounds in (count // 5, count):
        for i in range(rounds):
            step(i)
        sizes.append(resident_kilobytes())
    print(sizes[1] - sizes[0])
