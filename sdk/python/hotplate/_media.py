"""Bytes, pictures, sound and files."""

import binascii
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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

    def _as_json(self) -> dict[str, str]:
        return {
            "base64": to_base64(self.data),
            "mimeType": self.mime_type,
            **({"name": self.name} if self.name else {}),
        }

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        core: Any = sys.modules["pydantic_core"].core_schema

        def read(value: Any) -> Media:
            try:
                return (
                    value
                    if isinstance(value, Media)
                    else Media(from_base64(value["base64"], ""), value["mimeType"], value.get("name"))
                )
            except (Error, LookupError, TypeError, AttributeError):
                raise ValueError("expected an object with `base64` and `mimeType`") from None

        writer = core.plain_serializer_function_ser_schema(Media._as_json)
        return core.no_info_plain_validator_function(read, serialization=writer)

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: object) -> dict[str, Any]:
        text = {"type": "string"}
        properties = {"base64": {**text, "contentEncoding": "base64"}, "mimeType": text, "name": text}
        return {"type": "object", "properties": properties, "required": ["base64", "mimeType"]}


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
