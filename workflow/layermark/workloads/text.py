"""Reading a file that a user named."""

from pathlib import Path

from layermark.core.errors import BadInput, Place

MOST_BYTES = 16 << 20


def read_text(path: Path, most_bytes: int = MOST_BYTES) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(most_bytes + 1)
        if len(content) > most_bytes:
            raise BadInput(f"is past the limit of {most_bytes >> 20} MiB", Place(str(path)))
        return content.decode("utf-8-sig")
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}", Place(str(path))) from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInput("is not UTF-8 text; save it as UTF-8", Place(str(path), line)) from None
