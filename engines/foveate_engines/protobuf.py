"""Reading protobuf messages by field number, so that no schema package has to be installed."""

from collections import defaultdict
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet


def fields_of(message: bytes) -> defaultdict[int, list[Any]]:
    """Map each field number to its values: ints, or bytes for text and nested messages.

    Raises ValueError when `message` is not protobuf.
    """
    try:
        parsed = Empty.FromString(message)
    except (DecodeError, TypeError) as error:
        raise ValueError("not a protobuf message") from error
    fields = defaultdict(list)
    for field in UnknownFieldSet(parsed):
        fields[field.field_number].append(field.data)
    return fields
