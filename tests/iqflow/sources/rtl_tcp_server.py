"""A server on the loopback address that behaves as rtl_tcp does, from a script for each client in turn."""

import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress

GREETING = b"RTL0" + struct.pack(">II", 5, 29)  # An R820T, with its number of gains.


class Server:
    """A script's steps are bytes to send, or seconds to stall for. The connection ends after the last."""

    def __init__(self, scripts, piece):
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=1)
        self.url = f"rtl_tcp://127.0.0.1:{self.listener.getsockname()[1]}"
        self.commands, self.finished = [], threading.Event()
        threading.Thread(target=self._serve, args=(scripts, piece), daemon=True).start()

    def _serve(self, scripts, piece):
        with suppress(OSError), self.listener:
            for script in scripts:
                with self.listener.accept()[0] as client:
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    (listening := threading.Thread(target=self._listen, args=(client,), daemon=True)).start()
                    for step in script:
                        if isinstance(step, bytes):
                            for start in range(0, len(step), piece):
                                client.sendall(step[start : start + piece])
                        else:
                            time.sleep(step)
                    client.shutdown(socket.SHUT_WR)
                    self.finished.set()
                    listening.join()

    def _listen(self, client):
        with suppress(OSError):
            while len(command := client.recv(5, socket.MSG_WAITALL)) == 5:
                self.commands.append(struct.unpack(">BI", command))


@contextmanager
def serving(*scripts, piece=4099):
    """Yields a server that sends in pieces of an odd size, which cut between I and Q."""
    server = Server(scripts, piece)
    with server.listener:
        yield server
