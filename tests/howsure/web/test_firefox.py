"""The main path in the system's Firefox, which is driven by its own Marionette protocol."""

import base64
import io
import json
import shutil
import socket
import subprocess
import time
from functools import partial

import numpy as np
import pytest
from PIL import Image

from tests.pictures import CAT
from tests.running import free_port


def eventually(attempt):
    for _ in range(600):
        try:
            if found := attempt():
                return found
        except ConnectionError:
            pass
        time.sleep(0.1)
    raise TimeoutError


def evaluate(firefox, expression):
    """Wait until an expression is true in the page, and return its value."""
    return eventually(lambda: firefox("ExecuteScript", script=f"return {expression}", args=[]))


@pytest.fixture
def firefox(tmp_path, resisting):
    program, port = shutil.which("firefox-esr") or shutil.which("firefox"), free_port()
    if not program:
        pytest.skip("no Firefox on the PATH")
    settings = {"marionette.port": port, "privacy.resistFingerprinting": resisting}
    (tmp_path / "user.js").write_text(
        "".join(f'user_pref("{name}", {json.dumps(value)});' for name, value in settings.items())
    )
    with subprocess.Popen([program, "--headless", "--marionette", "--profile", tmp_path]) as process:
        try:
            stream = eventually(lambda: socket.create_connection(("127.0.0.1", port), 120)).makefile("rwb")

            def receive():
                return json.loads(stream.read(int(b"".join(iter(lambda: stream.read(1) or b":", b":")))))

            def command(name, **parameters):
                message = json.dumps([0, 0, f"WebDriver:{name}", parameters])
                stream.write(f"{len(message)}:{message}".encode())
                stream.flush()
                _, _, error, result = receive()
                assert not error
                return result.get("value")

            receive()
            command("NewSession")
            yield command
        finally:
            process.terminate()


@pytest.mark.parametrize("resisting", [False, True], ids=["plain", "resisting fingerprinting"])
def test_a_large_turned_photo_gets_the_answer_that_predict_gives(firefox, resisting, server, shipped, tmp_path):
    run = partial(evaluate, firefox)
    exif, photo = Image.Exif(), tmp_path / "photo.jpg"
    exif[0x0112] = 6
    Image.open(CAT).resize((3000, 2000)).rotate(90, expand=True).save(photo, exif=exif)
    firefox("Navigate", url=server.url)
    (chooser,) = run("document.querySelector('input[type=file]')").values()
    firefox("ElementSendKeys", id=chooser, text=str(photo))
    label, shown = run("document.querySelector('.bars .class')?.innerText").split()
    expected = shipped.predict(photo).top[0]
    assert (label, float(shown.strip(">%")) / 100) == (expected.label, pytest.approx(expected.probability, abs=0.02))
    assert run("document.querySelector('#photo img').naturalWidth") == 3000
    if resisting:
        run("document.querySelector('[data-do=live]').click() ?? true")
        assert "fingerprinting" in run("document.querySelector('#one .notice').textContent")


NOTE_UPLOAD = """
const real = window.fetch;
window.fetch = (url, options) => {
    const reader = new FileReader();
    reader.onload = () => { document.body.dataset.sent = reader.result.split(",")[1]; };
    if (options?.body instanceof FormData) reader.readAsDataURL(options.body.get("image"));
    return real(url, options);
};
"""


@pytest.mark.parametrize("resisting", [False])
def test_fine_stripes_are_shrunk_to_grey_and_not_to_a_false_pattern(firefox, server, tmp_path):
    Image.fromarray(np.resize(np.uint8([0, 0, 255, 255]), (3000, 4000))).save(tmp_path / "stripes.png")
    firefox("Navigate", url=server.url)
    firefox("ExecuteScript", script="window.eval(arguments[0])", args=[NOTE_UPLOAD])
    (chooser,) = evaluate(firefox, "document.querySelector('input[type=file]')").values()
    firefox("ElementSendKeys", id=chooser, text=str(tmp_path / "stripes.png"))
    sent = Image.open(io.BytesIO(base64.b64decode(evaluate(firefox, "document.body.dataset.sent"))))
    assert sent.size == (896, 672)
    assert np.std(sent) < 25
