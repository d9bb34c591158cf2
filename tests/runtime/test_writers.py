"""Writers of engines that are killed, run out of room, or race each other."""

import ctypes
import itertools
import os
import resource
import shlex
import signal
import subprocess
from functools import partial

import onnx
import pytest
from support.front import BUILD, command
from test_engine_files import answer, assert_same, names_in, network

PTRACE_TRACEME, PTRACE_SYSCALL = 0, 24
ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes = [ctypes.c_long] * 4


@pytest.fixture
def model(tmp_path):
    onnx.save(network(), path := tmp_path / "model.onnx")
    return path


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def filling(model, cache):
    inputs = ["n=1", "--shape=x=1x3x6x6", "--threads=1"]
    return [BUILD / "sard", "run", model, f"--option=engine_cache={cache}", *inputs]


def contents(folder):
    return {(path.name, path.stat().st_ino, path.stat().st_size) for path in folder.iterdir()}


def kill_after_changes(count, words, folder):
    """Stops the process at each system call, since nothing else can change a file. Returns whether
    it lived to make that many changes to the folder."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    last = contents(folder)
    be_traced = partial(ptrace, PTRACE_TRACEME, 0, 0, 0)
    process = subprocess.Popen(words, preexec_fn=be_traced, **quiet)  # noqa: PLW1509
    while os.WIFSTOPPED(os.waitpid(process.pid, 0)[1]):
        count -= last != (last := contents(folder))
        if count == 0:
            process.kill()
            break
        ptrace(PTRACE_SYSCALL, process.pid, 0, 0)
    process.wait()
    return count == 0


@pytest.mark.parametrize("flags", [[], ["--embed"]])
def test_a_compiler_killed_at_any_moment_leaves_a_whole_engine(model, folder, flags):
    expected, engine = answer(model), folder / "a.onnx"
    words = [BUILD / "sard", "compile", model, "-o", engine, "--threads=1", *flags]
    for replaces in (False, True):
        for count in itertools.count(1):
            for path in [] if replaces else list(folder.iterdir()):
                path.unlink()
            was_killed = kill_after_changes(count, words, folder)
            if replaces or engine.exists():
                assert_same(answer(engine), expected)
            if not was_killed:
                break
        assert count > 3
        assert engine.exists()


def test_a_cache_whose_writer_is_killed_holds_no_bad_entry(model, tmp_path, capfd):
    expected = answer(model)
    for count in itertools.count(1):
        (cache := tmp_path / str(count)).mkdir()
        if not kill_after_changes(count, filling(model, cache), cache):
            break
        assert_same(answer(model, engine_cache=cache), expected)
    assert count > 3
    assert capfd.readouterr().err == ""


def test_a_write_that_fails_leaves_the_old_engine(model, folder):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    command("compile", model, "-o", engine := folder / "a.sard")
    failure = command("compile", model, "-o", engine, preexec_fn=limit_file_size, status=1)
    assert "cannot write" in failure.stderr
    assert names_in(folder) == ["a.sard"]
    assert_same(answer(engine), answer(model))


def test_a_full_disk_is_an_error_for_an_engine_and_a_warning_for_the_cache(model, folder):
    def on_small_disk(*words):
        script = f'mount -t tmpfs -o size=8k none "$0" && {shlex.join(map(str, words))}'
        private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
        script += '; echo "status $?, files [$(ls -A "$0")]"'
        return subprocess.run(
            [*private, script, folder], capture_output=True, text=True, check=False
        )

    if "status 0" not in on_small_disk("true").stdout:
        pytest.skip("needs the right to mount a small file system in a private namespace")
    saving = on_small_disk(BUILD / "sard", "compile", model, "-o", folder / "a.onnx")
    assert "No space left on device" in saving.stderr
    assert "status 1, files []" in saving.stdout
    caching = on_small_disk(*filling(model, folder))
    assert "warning: the engine was not cached" in caching.stderr
    assert "status 0, files []" in caching.stdout


def test_eight_processes_can_fill_one_cache_at_once(model, tmp_path):
    expected = answer(model)
    for round_number in range(5):
        cache = tmp_path / str(round_number) / "cache"
        # Each waits for its input to close, so that all start together.
        words = ["sh", "-c", 'read _; exec "$@"', "-", *filling(model, cache)]
        gate, opener = os.pipe()
        pipes = {"stdin": gate, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes = [subprocess.Popen(words, **pipes) for _ in range(8)]
        os.close(gate)
        os.close(opener)
        for process in processes:
            assert b"warning" not in process.communicate()[1]
            assert process.returncode == 0
        (entry,) = cache.iterdir()
        assert_same(answer(entry), expected)
