"""Puts markers in place of an item's images, audio, video and files."""

from collections.abc import Sequence

from trimproxy.dialects import raw
from trimproxy.dialects.attachments import DATA_URL_IN_JSON
from trimproxy.dialects.editing import MARK_FIELDS, TEXT_TYPES, with_contents, with_each
from trimproxy.dialects.request import Names
from trimproxy.json_values import encode

DOCUMENT_NUMBER, SEARCH_RESULT_NUMBER = b'"document_index"', b'"search_result_index"'
MARKER = "[{} was removed here to fit the request's limits]"

# What a marker calls each type of content part.
_MEDIA_TYPES = {
    b'"%b"' % kind: name
    for name, kinds in {
        "an image": b"image image_url input_image",
        "a file": b"document document_url file input_file",
        "an audio clip": b"audio audio_url input_audio",
        "a video": b"video video_url input_video",
    }.items()
    for kind in kinds.split()
}
_WRITTEN_SOURCES = (b'"text"', b'"content"')  # A document with such a source is words, not a file.


def without_media(item: bytes, names: Names) -> bytes:
    """Returns the item with a text marker in place of each attachment, those in its tool results too.

    An item with none comes back as it is. So does one whose API takes no text there, such as a computer's screenshot.
    """
    for name in {"content", names.result}:
        item = with_each(item, name, lambda part: _part_without_media(part, names))
    if images := _bare_images(item):
        markers = "\n".join([MARKER.format("an image")] * len(images))
        item = with_contents(raw.with_members(item, {"images": b"[]"}), names.text_type, before=encode(markers))
    return item


def without_citations(item: bytes, numbers: Sequence[bytes] = (DOCUMENT_NUMBER,)) -> bytes:
    """Removes the item's citations if any has one of these fields. A source's number cannot outlive that source."""

    def uncited(part: bytes) -> bytes:
        has_citations = raw.members(part).get("citations", b"").startswith(b"[")
        return raw.with_members(part, {"citations": b"null"}) if has_citations else part

    return with_each(item, "content", uncited) if any(number in item for number in numbers) else item


def _bare_images(item: bytes) -> list[bytes]:
    """Returns the images that an item has as Ollama's do: beside its content, as a list of base64."""
    return [image for image in raw.elements(raw.members(item).get("images", b"")) if image.startswith(b'"')]


def _part_without_media(part: bytes, names: Names) -> bytes:
    fields = raw.members(part)
    if fields.get("type") == b'"tool_result"':
        # Results do not nest, and a body that says otherwise must not be followed to any depth.
        return with_each(part, "content", lambda block: _marker_for(block, raw.members(block), names))
    return _marker_for(part, fields, names)


def _marker_for(part: bytes, fields: dict[str, bytes], names: Names) -> bytes:
    """Returns a text part that stands for this one and keeps its cache mark, or the part itself if it is no media."""
    name = _name_of_media(part, fields)
    if name is None:
        return part
    marker = encode({"type": names.text_type, "text": MARKER.format(name)})
    return raw.with_members(marker, {key: fields[key] for key in MARK_FIELDS if key in fields})


def _name_of_media(part: bytes, fields: dict[str, bytes]) -> str | None:
    kind = fields.get("type")
    if kind is None or kind in TEXT_TYPES or fields.keys() & {"id", "tool_use_id", "signature"}:
        return None  # Other parts may depend on one that has an id or a signature.
    if kind == b'"document"' and raw.members(fields.get("source", b"")).get("type") in _WRITTEN_SOURCES:
        return None
    if kind in _MEDIA_TYPES:
        return _MEDIA_TYPES[kind]
    return "an attachment" if DATA_URL_IN_JSON.search(part) else None
