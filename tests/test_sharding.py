import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
SCRIPT = Path(__file__).with_name("sharded_gradient.py")


def run(*argument_lists):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(SCRIPT.parent.parent)}
    processes = [
        subprocess.Popen(
            [sys.executable, SCRIPT, *arguments], stdout=subprocess.PIPE, text=True, env=environment
        )
        for arguments in argument_lists
    ]
    try:
        outputs = [process.communicate(timeout=200)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return [output.splitlines()[-1].split() for output in outputs]


def test_four_devices_give_one_devices_gradient():
    assert run([])[0][:2] == ["4", "1.0"]


def test_two_processes_give_one_devices_gradient_and_the_same_model():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    first, second = run([port, "0"], [port, "1"])
    assert first == second
    assert first[:2] == ["2", "1.0"]
