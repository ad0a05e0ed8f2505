"""Creating a Space on the Hugging Face Hub, filling it, and waiting until it runs."""

import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import HfApi, SpaceHardware, SpaceStage, get_token
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import httpx

from howsure.publish.space_files import stage_space
from model.errors import UserError
from model.text import printable

FREE_HARDWARE = "zero-a10g"
NOTICE_SECONDS, WAIT_SECONDS = 30, 1800
NEW_TOKEN = (
    "make one with write access at https://huggingface.co/settings/tokens, then run `hf auth login` or set HF_TOKEN"
)


class SpaceFailed(Exception):
    """The files are on the Hub, but the Space does not run."""


def check_request(space: str, hardware: str | None) -> None:
    if not re.fullmatch(r"\w([\w.-]{0,94}\w)?/\w([\w.-]{0,94}\w)?", space, re.ASCII) or re.search(r"--|\.\.", space):
        raise UserError(f"a Space is named OWNER/NAME, in letters, digits, '-', '_' and '.', not '{space}'")
    known = [choice.value for choice in SpaceHardware]
    if hardware and hardware not in known:
        raise UserError(f"no hardware '{hardware}'; choose from {', '.join(known)}")


def deploy(
    space: str, model: str | None, hardware: str | None, private: bool, may_overwrite: Callable[[], bool]
) -> str:
    """Returns the address of the running Space."""
    if not get_token():
        raise UserError(f"no Hugging Face token; {NEW_TOKEN}")
    hub = HfApi()
    with tempfile.TemporaryDirectory() as folder:
        stage_space(space, model, Path(folder))
        try:
            _prepare(hub, space, hardware, private, may_overwrite)
            print(f"Uploading to {space}", file=sys.stderr)
            # Modules that this version no longer has are removed. Anything else that the owner put there stays.
            stale = ["howsure/*", "model/*"]
            commit = hub.upload_folder(repo_id=space, repo_type="space", folder_path=folder, delete_patterns=stale)
            return _wait(hub, space, commit.oid)
        except HfHubHTTPError as error:
            raise UserError(_explain(error, space, hardware or FREE_HARDWARE)) from error
        except httpx.TransportError as error:
            raise UserError(f"could not reach {hub.endpoint}: {error}") from error


def _prepare(hub: HfApi, space: str, hardware: str | None, private: bool, may_overwrite: Callable[[], bool]) -> None:
    hub.whoami()  # with a bad token, a private Space would seem not to exist
    if not hub.repo_exists(space, repo_type="space"):
        wanted = SpaceHardware(hardware or FREE_HARDWARE)
        hub.create_repo(space, repo_type="space", space_sdk="gradio", private=private or None, space_hardware=wanted)
        return
    if not may_overwrite():
        raise UserError(f"{space} was left as it is")
    if private:  # before the upload, so that the new model is never public
        hub.update_repo_settings(space, repo_type="space", private=True)
    if hardware:
        hub.request_space_hardware(space, SpaceHardware(hardware))


def _wait(hub: HfApi, space: str, commit: str) -> str:
    address = f"{hub.endpoint}/spaces/{space}"
    print("Waiting for the Space to build and start", file=sys.stderr)
    for _ in range(NOTICE_SECONDS):  # until the Hub notices the upload, it reports on what was there before
        runtime = hub.get_space_runtime(space)
        if runtime.stage != SpaceStage.NO_APP_FILE and runtime.raw.get("sha") in (None, commit):
            break
        time.sleep(1)
    try:
        runtime = hub.wait_for_space(space, timeout=WAIT_SECONDS, poll_interval=3)
    except TimeoutError:
        raise SpaceFailed(f"The Space has not started after {WAIT_SECONDS // 60} minutes; see {address}") from None
    if runtime.stage != SpaceStage.RUNNING:
        cause = [printable(line) for line in str(runtime.raw.get("errorMessage") or "").splitlines()]
        raise SpaceFailed("\n".join([f"The Space stopped at {runtime.stage}; its logs are at {address}", *cause]))
    return address


def _explain(error: HfHubHTTPError, space: str, hardware: str) -> str:
    status, said = error.response.status_code, f" (the Hub said: {error.server_message})" * bool(error.server_message)
    if status == 401:
        return f"the Hub refused the token; {NEW_TOKEN}"
    if status == 402:
        way_out = (
            "delete one of your ZeroGPU Spaces" if hardware == FREE_HARDWARE else f"use --hardware {FREE_HARDWARE}"
        )
        return f"this account's plan does not allow {hardware}{said}; {way_out}, or change to a paid plan"
    if status == 403:
        return f"the token may not write to {space}{said}; check the owner's name, or {NEW_TOKEN}"
    return f"the Hub answered with status {status}{said}"
