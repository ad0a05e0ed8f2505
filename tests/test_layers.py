import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("modules", "forbidden"),
    [
        ("model.classifier", ["training", "howsure", "gradio"]),
        ("training.command, training.studies.comparison", ["howsure", "gradio"]),
        ("howsure.cli, howsure.web.server", ["training"]),
    ],
)
def test_imports_run_one_way(modules, forbidden):
    code = f"import sys, {modules}; print([name for name in {forbidden} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
