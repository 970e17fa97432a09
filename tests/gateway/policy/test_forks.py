"""Work that is handed to a copy of the process is never skipped."""

import subprocess
import sys

import pytest

from doorward.gateway.policy import forks

SCRIPT = """
import os, runpy, sys, threading
forked = runpy.run_path(sys.argv[1])["forked"]
parent = os.getpid()
with forked(os.getpid) as result:
    assert result() != parent
with forked(lambda: os.getpid() == parent or os.kill(os.getpid(), 9)) as result:
    assert result() is True
with forked(threading.Event().wait):
    pass
threading.Thread(target=threading.Event().wait, daemon=True).start()
with forked(os.getpid) as result:
    assert result() == parent
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")
def test_the_process_does_the_work_itself_when_a_copy_dies_or_is_unsafe():
    subprocess.run([sys.executable, "-S", "-c", SCRIPT, forks.__file__], check=True, timeout=60)
