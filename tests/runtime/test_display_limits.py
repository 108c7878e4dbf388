"""`display` downscales a large image, and refuses what no provider could read."""

import io

import pytest
from PIL import Image

from support.media import create_image, create_pdf


def display(session, data):
    return session.eval("await display(data)", inputs={"data": data})


def get_displayed_image(session, data):
    (attachment,) = display(session, data).attachments
    image = Image.open(io.BytesIO(attachment.data))
    assert attachment.mime_type == image.get_format_mimetype()
    assert len(attachment.data) <= 3_750_000
    return image


def encode_image(image, image_format, **options):
    output = io.BytesIO()
    image.save(output, image_format, **options)
    return output.getvalue()


@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "GIF", "WEBP"])
def test_a_tall_image_is_downscaled_and_a_small_one_is_unchanged(session, image_format):
    assert get_displayed_image(session, create_image(90, 9000, image_format)).size == (20, 2000)
    small = create_image(20, 2000, image_format)
    assert display(session, small).attachments[0].data == small


@pytest.mark.slow
def test_an_image_of_too_many_bytes_becomes_a_jpeg(session):
    image = get_displayed_image(session, create_image(1200, 1100, noisy=True, compress_level=0))
    assert (image.format, image.size) == ("JPEG", (1200, 1100))


def test_downscaling_keeps_orientation_and_colours(session):
    exif = Image.Exif()
    exif[0x0112] = 6  # Rotated by 90 degrees.
    assert get_displayed_image(session, create_image(4000, 20, "JPEG", exif=exif)).size == (10, 2000)
    for mode, colour, expected in [("RGBA", (0, 0, 0, 0), 255), ("I;16", 128 * 256, 128)]:
        image = get_displayed_image(session, encode_image(Image.new(mode, (4000, 4), colour), "PNG"))
        assert image.getpixel((0, 0)) == (expected,) * 3


def test_an_animation_becomes_its_first_frame(session):
    data = create_image(4, 4, "GIF", save_all=True, append_images=[Image.new("RGB", (4, 4), "blue")])
    image = get_displayed_image(session, data)
    assert (image.format, image.getpixel((0, 0))) == ("PNG", (255, 0, 0))


@pytest.mark.slow
def test_what_providers_refuse_is_an_error_in_the_cell(session):
    for data, expected in [
        (create_image(50, 50, noisy=True)[:2000], "damaged or truncated"),
        (encode_image(Image.new("1", (8000, 8000)), "PNG"), "more than 50,000,000 pixels"),
        (create_pdf(101), "at most 100 pages, and this has 101"),
        (create_pdf(1, password="secret"), "encrypted"),
        (b"%PDF-1.7 and nothing else", "damaged"),
        (create_pdf(1) + bytes(4_000_000), "at most 3,750,000 bytes"),
    ]:
        assert expected in display(session, data).error.message
    assert display(session, create_pdf(100)).attachments == [("application/pdf", create_pdf(100))]
