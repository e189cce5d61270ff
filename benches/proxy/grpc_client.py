"""What wrk and load.lua are to HTTP: gRPC calls, each with its own id, and every answer checked.

It writes ready-made HTTP/2 frames, since a gRPC library would starve the origin on its core.
Arguments: the key, a prefix for ids, the port, connections, streams on each, seconds at most.
"""

import itertools
import json
import select
import signal
import socket
import struct
import sys
from collections.abc import Iterator

from workload import CALL_ID_SLOT, answer_body, call_body, compact

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM, ACK, END_HEADERS = 1, 1, 4
FIRST_WINDOW = 65_535
FIRST_DYNAMIC_INDEX = 62
# The length's 24 bits and the type share the first word.
FRAME_HEAD = struct.Struct(">IBI")


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return FRAME_HEAD.pack(len(payload) << 8 | kind, flags, stream) + payload


def text_field(number: int, text: str) -> bytes:
    """A protobuf string of under 16 KiB."""
    high, low = divmod(len(text.encode()), 128)
    return bytes([number << 3 | 2, *([low | 128, high] if high else [low])]) + text.encode()


# A CallResponse has its fields in order. These are `ok` and `outcome`.
OK = b"\x10\x01" + text_field(3, "ok")
# A message that ends with `result_json` is neither `truncated` nor `replayed`.
RESULT = text_field(6, answer_body())


def requests(id_prefix: str) -> Iterator[bytes]:
    """The call that goes over HTTP, as gRPC messages."""
    call = json.loads(call_body())
    message = (
        text_field(1, call["tool"])
        + text_field(2, compact(call["arguments"]))
        + text_field(3, call["call_id"])
        + text_field(5, call["session_id"])
        + text_field(6, call["end_user_id"])
        + text_field(7, compact(call["variables"]))
    )
    id_format = f"{id_prefix}%0{len(CALL_ID_SLOT) - len(id_prefix)}d"
    before, after = (struct.pack(">BI", 0, len(message)) + message).split(CALL_ID_SLOT.encode())
    for number in itertools.count():
        yield before + id_format.encode() % number + after


def header_blocks(key: str, port: int) -> Iterator[bytes]:
    """HPACK: the first block puts the headers in the table, and later ones only point to them."""
    headers = {
        ":path": "/toolgate.v1.Gateway/Call",
        ":authority": f"127.0.0.1:{port}",
        "content-type": "application/grpc",
        "te": "trailers",
        "authorization": f"Bearer {key}",
    }
    post_over_http = b"\x83\x86"
    yield post_over_http + b"".join(
        b"\x40%c%b%c%b" % (len(name), name.encode(), len(value), value.encode())
        for name, value in headers.items()
    )
    # The newest entry has the lowest index.
    indexes = reversed(range(FIRST_DYNAMIC_INDEX, FIRST_DYNAMIC_INDEX + len(headers)))
    yield from itertools.repeat(post_over_http + bytes(128 | index for index in indexes))


class Connection:
    """Keeps `streams` calls open. Anything but an ok answer ends the process."""

    def __init__(self, key: str, port: int, streams: int, messages: Iterator[bytes]) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.ok = 0
        self._streams, self._messages = streams, messages
        self._header_blocks = header_blocks(key, port)
        self._stream_ids = itertools.count(1, 2)
        self._answers: dict[int, bytes] = {}
        self._input, self._output = b"", [PREFACE, frame(SETTINGS, 0, 0)]
        # Only the connection's windows need upkeep: no message fills a stream's.
        self._send_window, self._received = FIRST_WINDOW, 0

    def write(self) -> None:
        while len(self._answers) < self._streams:
            message = next(self._messages)
            if len(message) > self._send_window:
                break
            self._send_window -= len(message)
            stream = next(self._stream_ids)
            self._answers[stream] = b""
            self._output.append(frame(HEADERS, END_HEADERS, stream, next(self._header_blocks)))
            self._output.append(frame(DATA, END_STREAM, stream, message))
        if self._received > FIRST_WINDOW // 4:
            self._output.append(frame(WINDOW_UPDATE, 0, 0, self._received.to_bytes(4)))
            self._received = 0
        if self._output:
            self.socket.sendall(b"".join(self._output))
            self._output.clear()

    def read(self) -> None:
        arrived = self.socket.recv(FIRST_WINDOW)
        if not arrived:
            sys.exit("the connection was closed")
        data, start = self._input + arrived, 0
        while start + FRAME_HEAD.size <= len(data):
            length_and_kind, flags, stream = FRAME_HEAD.unpack_from(data, start)
            end = start + FRAME_HEAD.size + (length_and_kind >> 8)
            if end > len(data):
                break
            self._take(length_and_kind & 255, flags, stream, data[start + FRAME_HEAD.size : end])
            start = end
        self._input = data[start:]

    def _take(self, kind: int, flags: int, stream: int, payload: bytes) -> None:
        if kind == DATA:
            self._answers[stream] += payload
            self._received += len(payload)
        elif kind == HEADERS and flags & END_STREAM:
            # The status is left encoded, as a refusal comes without a message.
            answer = self._answers.pop(stream)
            if OK not in answer or not answer.endswith(RESULT):
                sys.exit(f"not an ok answer: {answer!r}")
            self.ok += 1
        elif kind == WINDOW_UPDATE and stream == 0:
            self._send_window += int.from_bytes(payload)
        elif kind in (SETTINGS, PING) and not flags & ACK:
            self._output.append(frame(kind, ACK, 0, payload if kind == PING else b""))
        elif kind in (RST_STREAM, GOAWAY):
            sys.exit(f"stream {stream} was ended by a frame of type {kind}: {payload!r}")


def main() -> None:
    key, id_prefix = sys.argv[1:3]
    port, count, streams, limit_secs = map(int, sys.argv[3:])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.alarm(limit_secs)
    messages = requests(id_prefix)
    connections = {}
    poller = select.epoll()
    try:
        for _ in range(count):
            connection = Connection(key, port, streams, messages)
            connections[connection.socket.fileno()] = connection
            poller.register(connection.socket, select.EPOLLIN)
            connection.write()
        while True:
            for descriptor, _ in poller.poll():
                connections[descriptor].read()
                connections[descriptor].write()
    except KeyboardInterrupt:
        print(f"tally: ok={sum(each.ok for each in connections.values())} bad=0 lost=0")


if __name__ == "__main__":
    main()
