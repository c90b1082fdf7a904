# /// script
# requires-python = ">=3.10"
# dependencies = ["httpx>=0.27"]
# ///
"""An example: turns a finished recording into text, through any OpenAI-compatible service.

[plugins.transcribe]
key = { env = "OPENAI_API_KEY" }
"""

import stat
from dataclasses import dataclass
from pathlib import Path

import httpx

from hotplate import Error, ErrorCode, Secret, command, settings

__version__ = "0.2.0"

# What OpenAI accepts.
LARGEST = 25 * 1024 * 1024
CODES: dict[int, ErrorCode] = {400: "invalid_data", 413: "too_large", 415: "invalid_data", 429: "overloaded"}


@dataclass
class Settings:
    url: str = "https://api.openai.com/v1"
    model: str = "gpt-transcribe"
    # A local service may need none.
    key: Secret | None = None


SETTINGS = settings(Settings)


def read(file: Path) -> bytes:
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            raise Error.invalid("file", "it is not a file")
        with file.open("rb") as recording:
            return recording.read(LARGEST + 1)
    except OSError as error:
        raise Error("not_found", f"cannot read {file}: {error.strerror}") from None


async def post(name: str, recording: bytes, fields: dict[str, str]) -> str:
    key = SETTINGS.key.expose() if SETTINGS.key else None
    try:
        async with httpx.AsyncClient(timeout=httpx.Timeout(None, connect=10)) as client:
            response = await client.post(
                f"{SETTINGS.url.rstrip('/')}/audio/transcriptions",
                headers={"Authorization": f"Bearer {key}"} if key else {},
                data={"model": SETTINGS.model, **fields},
                files={"file": (name, recording)},
            )
    except httpx.HTTPError as error:
        # Not its text, which may quote a header.
        raise Error("unavailable", f"cannot reach plugins.transcribe.url: {type(error).__name__}") from None
    if response.is_success:
        try:
            return str(response.json()["text"])
        except (ValueError, LookupError, TypeError):
            raise Error("failed", "the answer has no `text`; is plugins.transcribe.url such a service?") from None
    # Some services repeat a key that they refuse.
    said = response.text.replace(key, "[redacted]") if key else response.text
    raise Error(CODES.get(response.status_code, "failed"), f"the service said {response.status_code}: {said[:500]}")


@command(timeout=600)
async def transcribe(
    file: Path, audio: bytes | None = None, language: str | None = None, prompt: str | None = None
) -> str:
    """Returns the text of a finished recording.

    Args:
        file: Its path, from the caller's directory. The extension tells the service its format.
        audio: Its bytes in base64, for a caller on another machine. `file` is then only its name.
        language: As in ISO 639-1, such as "de". By default the service guesses.
        prompt: Names and terms that it should spell correctly.
    """
    recording = read(file) if audio is None else audio
    if not recording:
        raise Error.invalid("file", "the recording is empty")
    if len(recording) > LARGEST:
        raise Error("too_large", f"the recording is over {LARGEST >> 20} MiB; compress it, or cut it into parts")
    # Unlike the models before it, and those of other services, this one takes a list.
    hints = {"languages[]" if SETTINGS.model.startswith("gpt-transcribe") else "language": language, "prompt": prompt}
    return await post(file.name, recording, {name: value for name, value in hints.items() if value})
