"""Images and PDFs for tests of `display`."""

import io
import random

import pypdf
from PIL import Image


def create_image(width=1, height=1, image_format="PNG", *, noisy=False, **options):
    """Returns an encoded image, which is red or else noise that does not compress."""
    image = Image.new("RGB", (width, height), "red")
    if noisy:
        image.frombytes(random.Random(1).randbytes(3 * width * height))
    output = io.BytesIO()
    image.save(output, image_format, **options)
    return output.getvalue()


def create_pdf(page_count, password=None):
    writer = pypdf.PdfWriter()
    for _ in range(page_count):
        writer.add_blank_page(100, 100)
    if password:
        writer.encrypt(password, algorithm="RC4-128")
    output = io.BytesIO()
    writer.write(output)
    return output.getvalue()
