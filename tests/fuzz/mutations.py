"""Damages a file: blindly, or within its format, so that the fault lies deeper than the parser."""

import io
import json
import re
import zipfile
from dataclasses import dataclass
from random import Random
from typing import Any

SMALL = [-2, -1, 0, 1, 2, 3, 4, 5, 7, 8, 9, 33, 64]
LARGE = [255, 65536, 10**6, 2**31 - 1, -(2**31), 2**32, 10**12, 2**62, 2**63 - 1, -(2**63)]
TOKEN = re.compile(rb'"[^"\n]*"|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|[%@#A-Za-z_][\w.]*|\S')


def number(random: Random) -> int:
    return random.choice(SMALL if random.random() < 0.6 else LARGE)


def mutated(contents: bytes, random: Random) -> bytes:
    if not contents or random.random() < 0.1:
        return blindly(contents, random)
    if contents.startswith(b"PK\3\4") and zipfile.is_zipfile(io.BytesIO(contents)):
        return in_zip(contents, random)
    if contents.startswith(b"{") and contents.rstrip().endswith(b"}"):
        return in_json(contents, random)
    if contents.isascii() and b"\0" not in contents[:64]:
        return in_text(contents, random)
    if fields := decoded(contents):
        return in_protobuf(fields, random)
    return in_words(contents, random)


def blindly(contents: bytes, random: Random) -> bytes:
    at, other = (random.randrange(len(contents) + 1) for _ in range(2))
    before, after = contents[:at], contents[at:]
    flipped = bytes(byte ^ 1 << random.randrange(8) for byte in after[:1])
    spliced = before + contents[other : other + 40] + after[40:]
    return random.choice([before, before + flipped + after[1:], before + after[9:], spliced])


def in_words(contents: bytes, random: Random) -> bytes:
    """Changes a small aligned integer, as sizes, indices and offsets are."""
    for _ in range(50):
        at = random.randrange(len(contents)) & ~3
        old = int.from_bytes(contents[at : at + 4], "little")
        if 0 < old < 4096:
            break
    new = random.choice([number(random), old + 1, old - 1]) % 2**32
    return contents[:at] + new.to_bytes(4, "little") + contents[at + 4 :]


def in_text(contents: bytes, random: Random) -> bytes:
    """Replaces a token with another of its kind, or drops or repeats a line."""
    tokens = list(TOKEN.finditer(contents))
    if not tokens or random.random() < 0.15:
        lines = contents.splitlines(keepends=True)
        at = random.randrange(len(lines))
        return b"".join(lines[:at] + lines[at : at + 1] * random.choice([0, 2]) + lines[at + 1 :])
    token = random.choice(
        [each for each in tokens if len(each[0]) > 1 or each[0].isalnum()] or tokens
    )
    first = token[0][:1]
    if first.isdigit() or first == b"-":
        new = str(random.choice([number(random), number(random), "1e39", "0.5"])).encode()
    else:
        alike = (each for each in tokens if each[0][:1].isalpha() == first.isalpha())
        new = random.choice([each[0] for each in alike if first.isalpha() or each[0][:1] == first])
    return contents[: token.start()] + new + contents[token.end() :]


def in_json(contents: bytes, random: Random) -> bytes:
    try:
        root = json.loads(contents)
    except ValueError:
        return in_text(contents, random)
    places: list[tuple[Any, Any]] = []
    pending = [root]
    for holder in pending:
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            pending += [holder[key]] if isinstance(holder[key], dict | list) else []
    holder, key = random.choice(places)
    old = holder[key]
    alike = [other[at] for other, at in places if type(other[at]) is type(old)]
    if random.random() < 0.1:
        del holder[key]
    elif isinstance(old, bool):
        holder[key] = not old
    elif isinstance(old, int | float | None):
        holder[key] = random.choice([number(random), number(random), None, [number(random)]])
    else:
        holder[key] = json.loads(json.dumps(random.choice([*alike, None, [], number(random)])))
    return json.dumps(root).encode()


def in_zip(contents: bytes, random: Random) -> bytes:
    """Damages one member, and keeps the checksums right."""
    packed = io.BytesIO()
    try:
        with zipfile.ZipFile(io.BytesIO(contents)) as old:
            members = {name: old.read(name) for name in old.namelist()}
    except Exception:  # An earlier mutation has broken the archive itself.
        return contents
    chosen = random.choice([*members, *["config.json"] * 3 * ("config.json" in members)])
    with zipfile.ZipFile(packed, "w") as new:
        for name, member in (members | {chosen: mutated(members[chosen], random)}).items():
            new.writestr(zipfile.ZipInfo(name), member)
    return packed.getvalue()


@dataclass
class Field:
    """A field of a protobuf message. Whatever parses as a message is taken for one."""

    key: int
    value: "int | bytes | list[Field]"


def varint(value: int) -> bytes:
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def decoded(message: bytes) -> list[Field] | None:
    stream, fields = io.BytesIO(message), list[Field]()

    def read_varint() -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = stream.read(1)[0]
            value |= (byte & 127) << shift
            if byte < 128:
                break
        return value

    try:
        while stream.tell() < len(message):
            key = read_varint()
            if key < 8 or key & 7 not in (0, 2, 5):
                return None
            size = 4 if key & 7 == 5 else read_varint()
            if key & 7 == 0:
                fields.append(Field(key, size))
                continue
            if stream.tell() + size > len(message):
                return None
            part = stream.read(size)
            is_text = part.isascii() and part.decode().isprintable()
            fields.append(Field(key, key & 7 == 2 and not is_text and decoded(part) or part))
    except IndexError:
        return None
    return fields


def encoded(fields: list[Field]) -> bytes:
    parts = []
    for field in fields:
        value = encoded(field.value) if isinstance(field.value, list) else field.value
        body = varint(value) if isinstance(value, int) else value
        parts += [varint(field.key), varint(len(body)) * (field.key & 7 == 2), body]
    return b"".join(parts)


def in_protobuf(root: list[Field], random: Random) -> bytes:
    """Changes a number, drops or repeats a field, or gives it the value of one like it."""
    places = []
    pending: list[tuple[tuple[int, ...], list[Field]]] = [((), root)]
    for path, message in pending:
        for field in message:
            # A SavedModel's list of operator definitions is most of its fields, and is hardly read.
            if (here := (*path, field.key)) != (18, 10, 18):
                places.append((here[-3:], message, field))
                pending += [(here, field.value)] if isinstance(field.value, list) else []
    kind, message, field = random.choice(places)
    chance = random.random()
    if chance < 0.15:
        message.remove(field)
    elif chance < 0.25:
        message.append(field)
    elif isinstance(field.value, int):
        field.value = number(random)
    elif isinstance(field.value, bytes) and field.value and (b"\0" in field.value or chance < 0.35):
        field.value = in_words(field.value, random)[: len(field.value)]
    else:
        other = random.choice([each for place, _, each in places if place == kind]).value
        field.value = encoded(other) if isinstance(other, list) else other
    return encoded(root)
