"""Mark the slow tests, and deselect them when pytest is run with no path, `-k`, `-m` or `--all`."""

import pytest
from hypothesis import is_hypothesis_test

pytest_plugins = ["tests.git_fixtures"]

# Tests under a directory with one of these names start browsers, servers or other processes.
SLOW_DIRECTORIES = {"faults", "integrations", "server", "ui"}
# Fixtures, used directly or not, and parameters: `page` is a page of the manual, and `seed` drives a randomized test.
SLOW_FIXTURES = {"browser", "connect", "git", "harness_env", "page", "seed", "server", "server_url"}


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests that are marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: not in the quick subset that `pytest` runs by default")
    if is_quick_run(config):
        config.option.markexpr = "not slow"


@pytest.hookimpl(tryfirst=True)  # The markers must be in place before `-m` is evaluated.
def pytest_collection_modifyitems(config, items):
    for item in items:
        if is_slow(item):
            item.add_marker(pytest.mark.slow)
        if config.option.all and "browser" in item.fixturenames:
            # A full run retries a browser test once, because its result also depends on Chromium's timing.
            item.add_marker(pytest.mark.flaky(reruns=1))


def pytest_terminal_summary(terminalreporter, config):
    if config.option.markexpr == "not slow":
        terminalreporter.write_line("Slow tests were deselected. Pass --all, or run scripts/test, to include them.")


def is_quick_run(config):
    """Return True if the command line does not select tests itself."""
    has_paths = config.args_source == pytest.Config.ArgsSource.ARGS
    return not (has_paths or config.option.all or config.option.markexpr or config.option.keyword)


def is_slow(item):
    directories = item.nodeid.partition("::")[0].split("/")[:-1]
    if SLOW_DIRECTORIES.intersection(directories) or SLOW_FIXTURES.intersection(item.fixturenames):
        return True
    return is_hypothesis_test(item.obj)
