"""Bytes, pictures, sound and files."""

import binascii
import os
from dataclasses import dataclass, field
from pathlib import Path

from ._values import Error


@dataclass(frozen=True)
class Media:
    """A picture, a recording or any other file, as a parameter or anywhere in a result.

    An agent's model sees a picture. The command line reads one from a file, and saves one that is returned.
    """

    data: bytes = field(repr=False)
    mime_type: str
    """Such as "image/png"."""
    name: str | None = None
    """A name for its file."""

    def __post_init__(self) -> None:
        if not isinstance(self.data, (bytes, bytearray)) or not isinstance(self.mime_type, str):
            raise TypeError('write it as in Media(b"…", "image/png"), or use Media.from_file')

    @staticmethod
    def from_file(path: "str | os.PathLike[str]") -> "Media":
        """Reads a file, whose type is guessed from its extension."""
        import mimetypes

        file = Path(path)
        kind, compression = mimetypes.guess_type(file.name)
        return Media(file.read_bytes(), kind if kind and not compression else "application/octet-stream", file.name)


def to_base64(data: bytes | bytearray) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def from_base64(text: str, path: str) -> bytes:
    import base64

    # The `base64` program breaks its lines.
    digits = "".join(text.split())
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        raise Error.invalid(path, "it is not base64") from None
