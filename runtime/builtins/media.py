"""Measures images and PDFs, and downscales an image to what every model provider accepts."""

__lazy_modules__ = ["PIL", "pypdf"]

import io
from typing import Any

import pypdf
from PIL import Image, ImageOps

# As base64 this is the 5 MB that the strictest providers take.
MAX_DISPLAY_BYTES = 3_750_000
# Anthropic's limit for a request with more than 20 images. Providers downscale further themselves.
MAX_IMAGE_EDGE = 2000
MAX_IMAGE_PIXELS = 50_000_000
# Anthropic's limit for one request.
MAX_PDF_PAGES = 100

_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


class UnreadableMediaError(Exception):
    """The data cannot be decoded. The message completes the sentence "It cannot be displayed, because ..."."""


def open_image(data: bytes, *, decode: bool) -> Image.Image:
    """Returns the image in `data`, of which only the header is read unless `decode`. Raises UnreadableMediaError."""
    too_large = f"the image has more than {MAX_IMAGE_PIXELS:,} pixels"
    try:
        image = Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS)
        if decode and image.width * image.height <= MAX_IMAGE_PIXELS:
            image.load()
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableMediaError(too_large) from error
    except Exception as error:  # Pillow's decoders raise many types for damaged data.
        raise UnreadableMediaError("the image is damaged or truncated") from error
    if image.width * image.height > MAX_IMAGE_PIXELS:
        raise UnreadableMediaError(too_large)
    return image


def count_pdf_pages(data: bytes) -> int:
    """Returns the number of pages of the PDF in `data`. Raises UnreadableMediaError."""
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        page_count = None if reader.is_encrypted else len(reader.pages)
    except Exception as error:  # So does pypdf.
        raise UnreadableMediaError("the PDF is damaged or encrypted") from error
    if not page_count:
        raise UnreadableMediaError("the PDF is encrypted" if page_count is None else "the PDF has no pages")
    return page_count


def fit_image(mime_type: str, data: bytes) -> tuple[str, bytes]:
    """Returns the image as it is if providers accept it, or else a smaller still image. Raises UnreadableMediaError."""
    header = open_image(data, decode=False)
    # OpenAI refuses an animated GIF.
    is_animated = mime_type == "image/gif" and getattr(open_image(data, decode=True), "is_animated", False)
    if max(header.size) <= MAX_IMAGE_EDGE and len(data) <= MAX_DISPLAY_BYTES and not is_animated:
        return mime_type, data

    image = _convert_to_rgb(ImageOps.exif_transpose(open_image(data, decode=True)))
    image.thumbnail((MAX_IMAGE_EDGE, MAX_IMAGE_EDGE), Image.Resampling.LANCZOS)
    # PNG keeps the text of a screenshot sharp.
    if mime_type != "image/jpeg" and len(encoded := _encode_image(image, "PNG")) <= MAX_DISPLAY_BYTES:
        return "image/png", encoded
    while len(encoded := _encode_image(image, "JPEG", quality=85)) > MAX_DISPLAY_BYTES:
        image = image.reduce(2)
    return "image/jpeg", encoded


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    """Returns `image` with 8 bits a channel, on a white background."""
    if image.mode == "I;16":  # `convert` would clip these values to 255.
        image = image.point(lambda value: value / 256)
    if not image.has_transparency_data:
        return image.convert("RGB")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def _encode_image(image: Image.Image, image_format: str, **options: Any) -> bytes:
    output = io.BytesIO()
    image.save(output, image_format, **options)
    return output.getvalue()
