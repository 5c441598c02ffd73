import pytest

from tests.study.support import FORKS


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def start():
    """Call a function in a new process, which does not outlast the test."""
    started = []

    def start(function, *args, **options):
        started.append(FORKS.Process(target=function, args=args, kwargs=options))
        started[-1].start()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.join()
