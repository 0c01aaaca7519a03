"""Reads the lists of models that servers give, whatever JSON they turn out to hold."""

from trimproxy.json_values import Json, as_objects, value_at


def entries_of(reply: object, field: str) -> list[Json]:
    return as_objects(reply) or as_objects(value_at(reply, field))  # Together's list has no envelope


def is_named(entry: Json, model: str, *fields: str) -> bool:
    return any(isinstance(name := entry.get(field), str) and name.casefold() == model.casefold() for field in fields)


def size_at(value: object, *path: str) -> int | None:
    size = value_at(value, *path)
    return size if type(size) is int and 0 < size < 10**9 else None


def least(*sizes: int | None) -> int | None:
    return min(filter(None, sizes), default=None)
