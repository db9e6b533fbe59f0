import functools
import http.server
import os
import threading

import pytest

from cbm_audit.core.garbage import collect_seldom

# Tests run two at a time, and download nothing.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
# Some ask for more threads, which would spin on the other test's core while they wait.
os.environ |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_THREAD_TIMEOUT": "4"}
# They start many processes, which would each compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
collect_seldom()


def pytest_collection_modifyitems(items):
    """`make quick` leaves out the slow tests. Those that need a network, a server or a browser all are."""
    for item in items:
        if {"tiny", "server", "browser"} & set(item.fixturenames) or item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory, with a space in its name."""
    folder = tmp_path / "my study"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Random-weight models of the real classes, each saved on first use."""
    from support.tiny_models import TinyModels

    return TinyModels(tmp_path_factory.mktemp("models"))


class _Handler(http.server.SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        content = source.read()
        output.write(content[: len(content) // 2] if self.server.cut_short else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path):
    """Serves `.folder` at `.url` on loopback. With `.cut_short`, it hangs up halfway through each file."""
    folder = tmp_path / "served"
    folder.mkdir()
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(_Handler, directory=folder)) as running:
        running.folder = folder
        running.url = f"http://127.0.0.1:{running.server_port}"
        running.cut_short = False
        threading.Thread(target=running.serve_forever, args=(0.05,), daemon=True).start()
        yield running
        running.shutdown()
