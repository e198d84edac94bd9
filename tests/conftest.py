import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import cli
from tests.toys import make_toys, tiny

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DISCNN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real():
    if not os.environ.get("DISCNN_TEST_DATA"):
        pytest.skip("DISCNN_TEST_DATA is not set")
    return Path(os.environ["DISCNN_TEST_DATA"]).absolute()


@pytest.fixture(scope="session")
def toys(tmp_path_factory):
    """Shared by all tests, so none may change it."""
    return make_toys(tmp_path_factory.mktemp("toys"))


@pytest.fixture(scope="session")
def trained(toys, tmp_path_factory):
    from eval.experiment import train

    return train(toys / "views.csv", tmp_path_factory.mktemp("runs") / "discnn", tiny(steps=60, lr=0.02))


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the discnn command in this process. Gives the exit code, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["discnn", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code or 0, *capsys.readouterr()

    return run
