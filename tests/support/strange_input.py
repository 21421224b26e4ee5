"""Turns good messages and files into strange or damaged ones, for property tests with Hypothesis."""

import math

from google.protobuf.descriptor import FieldDescriptor as Field
from hypothesis import strategies as st

from support.rpcs import parts_of

_FLOATS = st.sampled_from([0, -1, 0.5, 1e-38, 3e38, -3e38, math.nan, math.inf, -math.inf]) | st.floats(
    -10, 10, width=32
)


_SCALARS = {
    Field.CPPTYPE_BOOL: st.booleans(),
    Field.CPPTYPE_ENUM: st.integers(-1, 7),
    Field.CPPTYPE_FLOAT: _FLOATS,
    Field.CPPTYPE_DOUBLE: _FLOATS | st.sampled_from([1e308, -1e308, 1e150, 5e-324]),
    Field.CPPTYPE_INT64: st.sampled_from([0, -1, 1, 2**63 - 1, -(2**63)]) | st.integers(-(2**63), 2**63 - 1),
    Field.CPPTYPE_UINT32: st.sampled_from([0, 1, 2, 3, 2**16, 2**31, 2**32 - 1]),
    Field.CPPTYPE_UINT64: st.sampled_from([0, 1, 2**63, 2**64 - 1]),
    Field.CPPTYPE_STRING: st.sampled_from(["", " ", "green", "blue", "\0", "'; --", "%s", "é" * 5000])
    | st.text(max_size=5),
}


@st.composite
def damaged(draw, data):
    """Draw a copy of the bytes in which a short stretch is overwritten, and the rest may be cut off."""
    start = draw(st.integers(0, min(len(data), 200)) | st.integers(0, len(data)))
    patch = draw(st.sampled_from([b"\xff" * 4, b"\0" * 4, b"\0\0\x80\x7f"]) | st.binary(max_size=8))
    return data[:start] + patch + draw(st.sampled_from([data[start + len(patch) :], b""]))


def make_strange(message, draw):
    """Change one field, at any depth, whether or not it is set."""
    places = [(part, field) for part in parts_of(message) for field in part.DESCRIPTOR.fields]
    if not places:
        return
    part, field = places[draw(st.integers(0, len(places) - 1))]
    old = getattr(part, field.name)
    if field.message_type and draw(st.booleans()):
        part.ClearField(field.name)
    elif field.message_type:
        new = old.add() if field.is_repeated else old
        new.SetInParent()
        make_strange(new, draw)
    elif field.is_repeated:
        items = damaged(b"") if field.type == Field.TYPE_BYTES else _SCALARS[field.cpp_type]
        old.extend(draw(st.lists(items, max_size=9)))
    else:
        setattr(
            part,
            field.name,
            draw(damaged(old) if field.type == Field.TYPE_BYTES else _SCALARS[field.cpp_type]),
        )
