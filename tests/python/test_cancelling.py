"""Ending a run that would otherwise take years."""

import threading

import pytest
from support.front import COUNTER, python, save, session

import sard


def test_terminate_ends_a_run_from_another_thread_and_stays_set():
    running, options = session(COUNTER), sard.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for count in (2**62, 1):
        with pytest.raises(sard.Fail):
            running.run(None, {"n": count}, options)
    options.terminate = False
    assert running.run(None, {"n": 3}, options) == [3]


INTERRUPTED = """
import os, signal, sys, threading, time, sard
session = sard.InferenceSession(sys.argv[1])
session.run(None, {"n": 1})  # So that the signal cannot arrive while numpy is imported.
for options in (None, sard.RunOptions()):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # As a notebook does for each cell.
    time.sleep(0.02)
    try:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        session.run(None, {"n": 2**62}, options)
    except KeyboardInterrupt:
        print("interrupted", session.run(None, {"n": 3}, options)[0])
"""


def test_ctrl_c_ends_a_run_and_the_session_goes_on_working(tmp_path):
    result = python("-c", INTERRUPTED, save(COUNTER, tmp_path / "counter.onnx"))
    assert result.stdout == "interrupted 3.0\n" * 2


HANDLED = """
import os, signal, sys, threading, sard
session, options = sard.InferenceSession(sys.argv[1]), sard.RunOptions()
session.run(None, {"n": 1})
signal.signal(signal.SIGINT, lambda *_: print("handled"))
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
threading.Timer(0.3, setattr, (options, "terminate", True)).start()
try:
    session.run(None, {"n": 2**62}, options)
except sard.Fail:
    print("terminate is", options.terminate)
"""


def test_a_program_with_its_own_handler_keeps_running(tmp_path):
    result = python("-c", HANDLED, save(COUNTER, tmp_path / "counter.onnx"))
    assert result.stdout == "handled\nterminate is True\n"
