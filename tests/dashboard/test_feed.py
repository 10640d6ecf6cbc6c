import asyncio
import contextlib

import numpy as np

from daq.dashboard.feed import Feed
from daq.service.client import Client
from tools.benchmarks.operated_bench import running_daq, wait_for


def test_page_follows_a_later_daemon_but_never_slips_to_a_neighbour(run_program, tmp_path):
    bench = run_program("daq", "init", "engine", "--simulated").stdout
    feed = Feed(None)

    def launch(name):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.toml").write_text(bench)
        daemon = daemons.enter_context(running_daq(tmp_path / name, "serve", f"{name}.toml"))
        wait_for(Client(name).status)
        return daemon

    async def follow_until(condition):
        following = asyncio.create_task(feed.follow())
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.02)
        following.cancel()

    def silent_polls():
        return np.isnan(feed.recent().values["rpm"]).sum()

    async def operate():
        first = launch("first")
        await follow_until(lambda: feed.status)
        neighbour = launch("neighbour")
        uptime_s = Client("first").status()["uptime_s"]
        await follow_until(lambda: feed.status["uptime_s"] > uptime_s)
        first.kill()
        before = silent_polls()
        await follow_until(lambda: silent_polls() > before + 3)
        assert (feed.status["bench"], "are old" in feed.problem) == ("first", True)
        neighbour.kill()
        launch("later")
        await follow_until(lambda: not feed.problem)
        assert feed.status["bench"] == "later"

    with contextlib.ExitStack() as daemons:
        asyncio.run(operate())
