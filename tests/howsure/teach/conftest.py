from contextlib import contextmanager

import pytest

from tests.running import HOWSURE, as_options, serving


@pytest.fixture(scope="session")
def teaching(tiny_backbone, tmp_path_factory):
    """Starts `howsure teach` on a folder. It saves beside that folder, in `saved`."""

    @contextmanager
    def start(folder, *options, **variables):
        command = (HOWSURE, "teach", folder, "--out", folder.with_name("saved"), *as_options(tiny_backbone), *options)
        with serving(tmp_path_factory.mktemp("teach"), command, **variables) as server:
            yield server

    return start
