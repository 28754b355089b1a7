"""The page on which an installer draws a site."""

import base64
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

import msgspec

from foveate.io.images import encode_image
from foveate.io.live import STALL_S, LiveSource, is_live, redacted
from foveate.io.sources import Source
from foveate_engines.errors import FoveateError
from foveate_engines.files import check_output, write_atomically

_PAGE = Path(__file__).with_name("site.html")


def write_site_page(source: str, output: Path) -> None:
    """The page holds one frame of `source`, and no password."""
    start = None
    if is_live(source):
        with closing(LiveSource(source)) as camera:
            capture = camera.take(3 * STALL_S)
        if capture is None:
            raise FoveateError(f"{redacted(source)} gave no frame.")
        image, source = (
            capture.image,
            source if "${" in source else redacted(source, "${FOVEATE_CAMERA_PASSWORD}"),
        )
    else:
        path = Path(source)
        check_output(output, [path])
        image, source = next(Source(path, path.name).frames()).image, str(path.absolute())
        start = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc).isoformat(
            timespec="seconds"
        )
    frame = base64.b64encode(encode_image(image, ".jpg")).decode()
    given = {
        "source": source,
        "start": start,
        "size": image.shape[1::-1],
        "frame": f"data:image/jpeg;base64,{frame}",
    }
    # A name that holds </script> must not end the script.
    data = msgspec.json.encode(given).replace(b"<", rb"\u003c")
    write_atomically(output, _PAGE.read_bytes().replace(b"@@given@@", data))
