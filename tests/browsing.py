"""What a visitor does, for the tests in a browser."""

VERDICT = ".verdict[role=status]"  # Gradio keeps an empty status of its own
PHONE = (375, 553)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def as_file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def choose(page, files, tab="#one"):
    page.locator(f"{tab} input[type=file]").first.set_input_files(files)


def sign_in(page, password):
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()


def swipe(page, start, end):
    session = page.context.new_cdp_session(page)
    for kind, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y} for x, y in points]})


def gesture(page, kind, name, content, at="h1"):
    page.evaluate(
        """([kind, name, bytes, at]) => {
            const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(bytes)], name));
            const details = {clipboardData: data, dataTransfer: data, bubbles: true};
            const Kind = kind === "paste" ? ClipboardEvent : DragEvent;
            document.querySelector(at).dispatchEvent(new Kind(kind, details));
        }""",
        [kind, name, list(content), at],
    )


def note_uploads(page):
    """Returns a function that gives the bytes of each image sent so far."""
    page.evaluate(
        """() => {
            const real = fetch;
            window.sent = [];
            window.fetch = (url, options) => {
                if (options?.body instanceof FormData) sent.push(options.body.get("image"));
                return real(url, options);
            };
        }"""
    )
    read = "Promise.all(sent.map(async (blob) => [...new Uint8Array(await blob.arrayBuffer())]))"
    return lambda: [bytes(values) for values in page.evaluate(read)]


def hold(page, pattern):
    """Requests wait in the returned list until the test lets them go."""
    held = []
    page.route(pattern, lambda route: held.append(route))
    return held


def wait_until(page, condition):
    for _ in range(600):
        if condition():
            return
        page.wait_for_timeout(50)
    raise TimeoutError
