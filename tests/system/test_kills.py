import os
import signal
import time

import numpy as np
import pytest

from tests.helpers import ALL_MODELS, contents, started

pytestmark = pytest.mark.system
KILLS = 20


def test_a_rerun_after_a_kill_at_any_moment_ends_like_an_undisturbed_run(data, tmp_path):
    labels = sorted(path.name for path in (data / "ixi").glob("sub-*"))[:2]
    options = "participant", *ALL_MODELS, "--participant-label", *labels
    start = time.monotonic()
    assert started(data / "ixi", tmp_path / "whole", *options).wait() == 0
    duration, interrupted = time.monotonic() - start, 0
    for number, share in enumerate(np.random.default_rng(0).random(KILLS)):
        out = tmp_path / str(number)
        job = started(data / "ixi", out, *options, start_new_session=True)
        time.sleep(share * duration)
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGKILL)
        interrupted += job.wait() != 0
        assert started(data / "ixi", out, *options).wait() == 0
        assert contents(out) == contents(tmp_path / "whole")
    assert interrupted > 0.7 * KILLS
