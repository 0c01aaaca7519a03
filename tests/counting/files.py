"""Files to attach."""

import base64
import struct
import zlib


def data_url(kind, data):
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def pdf(pages):
    """Its objects lie in a compressed stream, as in most files of today, so no pattern can see its pages."""
    kids = " ".join(f"{3 + page} 0 R" for page in range(pages))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {pages}/Kids[{kids}]>>"]
    objects += ["<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]>>"] * pages
    count, index, offset = len(objects), "", 0
    for number, text in enumerate(objects, 1):
        index += f"{number} {offset} "
        offset += len(text) + 1

    def stream(number, fields, data):
        return f"{number} 0 obj\n<<{fields}/Length {len(data)}>>\nstream\n".encode() + data + b"\nendstream\nendobj\n"

    head, packed = b"%PDF-1.5\n", zlib.compress((index + " ".join(objects)).encode())
    body = head + stream(count + 1, f"/Type/ObjStm/N {count}/First {len(index)}/Filter/FlateDecode", packed)
    rows = [(0, 0, 65535), *[(2, count + 1, at) for at in range(count)], (1, len(head), 0), (1, len(body), 0)]
    table = b"".join(struct.pack(">BIH", *row) for row in rows)
    references = stream(count + 2, f"/Type/XRef/Size {count + 3}/W[1 4 2]/Root 1 0 R", table)
    return body + references + b"startxref\n%d\n%%%%EOF\n" % len(body)
