"""Creating a Space on the Hugging Face Hub, filling it, and waiting until it runs."""

import re
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from huggingface_hub import HfApi, SpaceHardware, SpaceRuntime, get_token
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import httpx

from model.errors import UserError
from model.text import printable

FREE_HARDWARE = "zero-a10g"
POLL_SECONDS = 2
NOTICE_SECONDS = 60  # for the Hub to notice an upload
WAIT_SECONDS = 1800
ASLEEP = {"PAUSED", "SLEEPING", "STOPPED"}
BUSY = {"BUILDING", "APP_STARTING", "RUNNING_BUILDING", "RUNNING_APP_STARTING"}
FREE_CONDITIONS = (
    "free ZeroGPU takes a personal account with a verified email that is over 30 days old, and allows two Spaces"
)
NEW_TOKEN = (
    "make one with write access at https://huggingface.co/settings/tokens, then run `hf auth login` or set HF_TOKEN"
)


class SpaceFailed(Exception):
    """The files are on the Hub, but the Space does not run."""


def check_request(space: str, hardware: str | None) -> None:
    """Refuse a malformed name or unknown hardware before anything is sent."""
    if not re.fullmatch(r"\w([\w.-]{0,94}\w)?/\w([\w.-]{0,94}\w)?", space, re.ASCII) or re.search(r"--|\.\.", space):
        raise UserError(f"a Space is named OWNER/NAME, in letters, digits, '-', '_' and '.', not '{space}'")
    known = [choice.value for choice in SpaceHardware]
    if hardware and hardware not in known:
        raise UserError(f"no hardware '{hardware}'; choose from {', '.join(known)}")


def deploy(
    space: str, fill: Callable[[Path], None], hardware: str | None, private: bool, may_overwrite: Callable[[], bool]
) -> str:
    """Upload the files that `fill` writes, wait until the Space runs, and return its addresses, one a line."""
    if not get_token():
        raise UserError(f"no Hugging Face token; {NEW_TOKEN}")
    hub = HfApi()
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder))
        try:
            _create_or_update(hub, space, hardware, private, may_overwrite)
            print(f"Uploading to {space}", file=sys.stderr)
            # Modules that this version no longer has are removed. Anything else that the owner put there stays.
            stale = ["howsure/*", "model/*"]
            commit = hub.upload_folder(repo_id=space, repo_type="space", folder_path=folder, delete_patterns=stale)
            _wait_until_running(hub, space, commit.oid)
        except HfHubHTTPError as error:
            raise UserError(_explain(error, space, hardware or FREE_HARDWARE)) from error
        except httpx.TransportError as error:
            raise UserError(f"could not reach {hub.endpoint}: {error}") from error
        except ValueError as error:  # how the client reports rejected front matter
            raise UserError(f"the Hub rejected the Space's card: {' '.join(str(error).split())}") from error
    addresses = [f"{hub.endpoint}/spaces/{space}"]
    with suppress(HfHubHTTPError, httpx.TransportError):  # it runs, whether or not this is answered
        info = hub.space_info(space)
        private = bool(info.private) or private
        addresses += [info.host] if info.host else []
    if private:
        print("The Space is private, so its API needs your token: Authorization: Bearer TOKEN", file=sys.stderr)
    return "\n".join(addresses)


def _create_or_update(
    hub: HfApi, space: str, hardware: str | None, private: bool, may_overwrite: Callable[[], bool]
) -> None:
    """Create the Space. If it exists, ask before overwriting it, and apply the options that were given."""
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


def _wait_until_running(hub: HfApi, space: str, commit: str) -> None:
    """Wait for the uploaded commit to run. At first the Hub reports on the one before, and may not say which."""
    address = f"{hub.endpoint}/spaces/{space}"
    started = time.monotonic()
    print("Waiting for the Space to build and start", file=sys.stderr)
    building = restarted = False
    while (waited := time.monotonic() - started) < WAIT_SECONDS:
        runtime = _runtime(hub, space)
        if runtime and runtime.stage in ASLEEP and not restarted:
            restarted = True
            started = time.monotonic()
            hub.restart_space(space)
        elif runtime and runtime.stage in BUSY:
            building = True
        elif runtime:
            is_ours = runtime.raw.get("sha") == commit and runtime.stage not in {*ASLEEP, "NO_APP_FILE"}
            if is_ours or building or waited > NOTICE_SECONDS:
                if runtime.stage == "RUNNING":
                    return
                cause = [printable(line) for line in str(runtime.raw.get("errorMessage") or "").splitlines()]
                stage = runtime.raw["stage"]
                raise SpaceFailed("\n".join([f"The Space stopped at {stage}; its logs are at {address}", *cause]))
        time.sleep(POLL_SECONDS)
    raise SpaceFailed(f"The Space has not started after {WAIT_SECONDS // 60} minutes; see {address}")


def _runtime(hub: HfApi, space: str) -> SpaceRuntime | None:
    """Ask for the state of the Space, and return None if the Hub fails for a moment."""
    try:
        return hub.get_space_runtime(space)
    except HfHubHTTPError as error:
        if error.response.status_code < 500 and error.response.status_code != 429:
            raise
    except httpx.TransportError:
        pass
    return None


def _explain(error: HfHubHTTPError, space: str, hardware: str) -> str:
    """Turn the Hub's refusal into a line that says what to do."""
    status = error.response.status_code
    said = f" (the Hub said: {error.server_message})" if error.server_message else ""
    if status == 401:
        return f"the Hub refused the token; {NEW_TOKEN}"
    if status == 402 and hardware == FREE_HARDWARE:
        return f"this account may not use {hardware}{said}; {FREE_CONDITIONS}; all else needs a paid plan"
    if status == 402:
        return f"{hardware} needs a paid plan{said}; or use --hardware {FREE_HARDWARE}: {FREE_CONDITIONS}"
    if status == 403:
        also = f"{FREE_CONDITIONS}. Otherwise " if hardware == FREE_HARDWARE else ""
        return f"the Hub refused {space}{said}; {also}check the owner's name, and that the token has write access"
    return f"the Hub answered with status {status}{said}"
