"""The page in Chromium on a slow line, beside the stock app."""

import shutil


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
