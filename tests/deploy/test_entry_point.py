import runpy
import time
from concurrent.futures import ThreadPoolExecutor

from bqfeed.deploy.source import function_source


def test_requests_at_a_cold_start_share_one_function(local, monkeypatch):
    class Function:
        def __init__(self, *_):
            time.sleep(0.05)  # so that the other requests come meanwhile

        def __call__(self, request):
            return self

    monkeypatch.setattr("bqfeed.function.Function", Function)
    local.write("main.py", function_source(local.project.config, "")["main.py"].decode())
    handle = runpy.run_path(str(local.folder / "main.py"))["handle"]
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(handle, range(4)))) == 1
