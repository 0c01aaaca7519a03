import base64
import io
import random
import struct
import wave

import pytest

from tests.counting.files import data_url, pdf
from tests.counting.totals import total
from tests.harness import user
from trimproxy.content import Media
from trimproxy.counting.families import framing_for
from trimproxy.dialects import attachments
from trimproxy.dialects.attachments import Hurry


def encoded(data):
    return base64.b64encode(data).decode()


def png(width, height):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + b"\x08\x02" + bytes(100)


def jpeg(width, height):
    """With a long comment ahead of the size."""
    comment = b"\xff\xfe" + struct.pack(">H", 60_002) + bytes(60_000)
    return b"\xff\xd8" + comment + b"\xff\xc0" + struct.pack(">HBHHB", 17, 8, height, width, 3) + bytes(100)


def gif(width, height):
    return b"GIF89a" + struct.pack("<HH", width, height) + bytes(100)


def webp(width, height):
    size = (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
    return b"RIFF\x7a\0\0\0WEBPVP8X\n\0\0\0\0\0\0\0" + size + bytes(100)


@pytest.mark.parametrize("make", [png, jpeg, gif, webp])
def test_an_images_size_is_read_from_its_header(make):
    data = make(640, 480)
    for source in (encoded(data), f"data:image/png;base64,{encoded(data)}", base64.encodebytes(data).decode()):
        assert attachments.image(source) == Media("image", 640, 480)


@pytest.mark.parametrize("source", ["https://example.invalid/a.png", "data:,", "é" * 99, encoded(png(0, 5)), None, 7])
def test_an_image_that_cannot_be_seen(source):
    assert attachments.image(source) == Media("image")


@pytest.mark.parametrize(
    ("model", "width", "height", "detail", "tokens"),
    [
        ("gpt-4o", 1024, 1024, "high", 765),
        ("gpt-4o", 2048, 4096, "", 1105),
        ("gpt-4o", 4096, 8192, "low", 85),
        ("gpt-4o-mini", 1, 1, "", 2833 + 5667),
        ("gpt-5-nano", 1800, 2400, "", 1452 * 1.5),
        ("gpt-5.4", 2048, 2048, "", 3000),
        ("gpt-5.4", 2048, 2048, "low", 4916),
        ("gpt-5.5", 2048, 2048, "", 4916),
        ("gpt-5.5", 2048, 2048, "low", 308),
        ("gpt-5.6-sol", 3840, 2160, "auto", 9792),
        ("claude-sonnet-4-5", 280, 281, "", 4 + 10 * 11),
        ("claude-sonnet-4-5", 8000, 8000, "", 4 + 39 * 39),
        ("claude-opus-4-7", 1920, 1080, "", 4 + 69 * 39),
        ("claude-opus-4-7", 1, 1 << 30, "", 4 + 92),
    ],
)
def test_image_rules(model, width, height, detail, tokens):
    assert framing_for(model, "chat").images.tokens(width, height, detail) == tokens


def seconds_of_silence(seconds):
    with io.BytesIO() as file:
        with wave.open(file, "wb") as sound:
            sound.setparams((1, 2, 16_000, 0, "NONE", ""))
            sound.writeframes(bytes(32_000 * seconds - 100))
        return file.getvalue()


PDF = pdf(2)


@pytest.mark.parametrize(
    ("part", "tokens"),
    [
        ({"type": "image_url", "image_url": {"url": "https://example.invalid/a.png"}}, 765),
        ({"type": "image_url", "image_url": {"url": "data:;base64," + encoded(png(9, 9) + bytes(99_999))}}, 255),
        ({"type": "input_audio", "input_audio": {"data": encoded(seconds_of_silence(4))}}, 40),
        ({"type": "file", "file": {"file_data": "data:application/pdf;base64," + encoded(PDF)}}, 2000),
        ({"type": "file", "file": {"file_data": encoded(b"a,b\n" * 300)}}, 400),
        ({"type": "file", "file": {"file_id": "file-1"}}, 3000),
    ],
    ids=["remote image", "image", "audio", "PDF", "other file", "stored file"],
)
def test_attachments_get_an_allowance_and_are_never_read_as_text(part, tokens):
    assert total({"model": "gpt-4o", "messages": [user([part])]}) == 3 + 4 + tokens


def count_of(part):
    return total({"model": "gpt-4o", "messages": [user([part])]}) - 3 - 4


NOISE = random.Random(1).randbytes(300_000)
CLIP, SOUND = data_url("video/mp4", NOISE), data_url("audio/wav", seconds_of_silence(4))


@pytest.mark.parametrize(
    ("part", "tokens"),
    [
        ({"type": "video_url", "video_url": {"url": CLIP}}, 900),
        ({"type": "video_url", "video_url": {"url": "https://example.invalid/a.mp4"}}, 3000),
        ({"type": "file", "file": {"file_data": CLIP}}, 900),
        ({"type": "audio_url", "audio_url": {"url": SOUND}}, 40),
        ({"type": "input_audio", "audio_url": SOUND}, 40),
        ({"type": "document_url", "document_url": data_url("application/pdf", pdf(100))}, 100_000),
        ({"type": "image_url", "image_url": {"url": data_url("application/pdf", pdf(7))}}, 7000),
        ({"type": "new", "source": {"data": CLIP}}, 900),
        ({"type": "new", "bytes": encoded(NOISE)}, 900),
        ({"type": "new", "bytes": base64.encodebytes(NOISE).decode()}, 900),
        ({"type": "new", "bytes": base64.urlsafe_b64encode(NOISE).decode()}, 900),
        ({"type": "new", "bytes": encoded(png(9, 9) + NOISE)}, 255),
        ({"type": "new", "bytes": encoded(pdf(5))}, 5000),
        ({"type": "new", "bytes": SOUND}, 40),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else None,
)
def test_base64_is_measured_in_any_part(part, tokens):
    assert count_of(part) == tokens


@pytest.mark.parametrize("kind", ["text", "new"])
def test_base64_that_the_model_reads_is_text(kind):
    assert count_of({"type": kind, "text": encoded(NOISE[:3000])}) > 2000


def test_a_broken_pdf_is_judged_by_its_size_and_nothing_is_logged(caplog):
    assert attachments.file(encoded(b"%PDF-1.4 secret" + NOISE)).pages == 7
    assert not caplog.records


def test_a_new_pdf_is_not_opened_in_a_hurry():
    source, seen = encoded(pdf(13)), []
    for _ in range(2):
        with Hurry():
            seen.append(attachments.file(source).pages)
        assert attachments.file(source).pages == 13
    assert seen == [13]
