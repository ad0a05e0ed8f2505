import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("modules", "forbidden"),
    [
        ("model.classifier, model.markup", ["training", "howsure", "gradio"]),
        ("training.command, training.study_run", ["howsure", "gradio"]),
        ("howsure.cli, howsure.server", ["training"]),
    ],
)
def test_imports_run_one_way(modules, forbidden):
    code = f"import sys, {modules}; print([name for name in {forbidden} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
