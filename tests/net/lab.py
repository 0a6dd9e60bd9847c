"""Two hosts in network namespaces of their own, and a proxy that a test can make misbehave."""

import contextlib
import os
import socket
import subprocess
import sys
import threading

SERVER, SERVER6, CLIENT, CROWD = "10.0.0.1", "fd00::1", "10.0.0.2", "10.0.0.3"


def enter():
    """Runs this script again in a new namespace, which is the client's. Skips it where none can be made."""
    if os.environ.get("IN_LAB"):
        return
    unshare = ["unshare", "--net"] + ["--map-current-user", "--keep-caps"] * bool(os.geteuid())
    with contextlib.suppress(OSError):
        if not subprocess.run([*unshare, "ip", "link", "add", "type", "veth"], check=False).returncode:
            os.execvpe("unshare", [*unshare, sys.executable, *sys.argv], os.environ | {"IN_LAB": "1"})
    print("Skipped: cannot make network namespaces")
    sys.exit(77)


def ip(commands, prefix=()):
    subprocess.run([*prefix, "ip", "-batch", "-"], input=commands.replace("; ", "\n"), text=True, check=True)


def make_server():
    """The words that run a command on the server, which lasts as long as this process."""
    holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE)
    holder.stdout.readline()
    prefix = ["nsenter", "--net", "--target", str(holder.pid)]
    ip(f"link set lo up; link add near type veth peer far netns {holder.pid}; address add {CLIENT}/24 dev near; "
       f"address add {CROWD}/24 dev near; address add fd00::2/64 dev near nodad; link set near up")
    ip(f"address add {SERVER}/24 dev far; address add {SERVER6}/64 dev far nodad; link set far up", prefix)
    return holder, prefix


@contextlib.contextmanager
def partition(prefix):
    """Packets vanish, and neither host's sockets are told."""
    ip("link add void type bridge; link set far master void", prefix)
    try:
        yield
    finally:
        ip("link delete void", prefix)


class Proxy:
    """Passes connections on to the server. Directions are "up" and "down"."""

    def __init__(self, port):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.sockets, self.connections = [], 0
        self.counts = {"up": 0, "down": 0}
        self.cuts = {"up": [], "down": []}  # the counts at which every connection is cut
        self.spoil = None  # the direction in which one bit is to be flipped
        self.seen = bytearray()  # the start of the traffic
        self.flowing = threading.Event()  # while it is clear, nothing comes down
        self.flowing.set()
        self.lock = threading.Lock()
        self.acceptor = threading.Thread(target=self.accept, args=(port,), daemon=True)
        self.acceptor.start()

    def accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                self.sockets.append(near := self.listener.accept()[0])
                self.sockets.append(far := socket.create_connection((SERVER, port)))
                self.connections += 1
                for ends in (near, far, "up"), (far, near, "down"):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def inspect(self, data, way):
        with self.lock:
            self.counts[way] += len(data)
            self.seen += data[:max(0, (1 << 20) - len(self.seen))]
            if self.cuts[way] and self.counts[way] >= self.cuts[way][0]:
                del self.cuts[way][0]
                self.cut()
            if self.spoil == way and len(data) > 1000:
                self.spoil = None
                return data[:500] + bytes([data[500] ^ 1]) + data[501:]
        return data

    def carry(self, source, sink, way):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                if way == "down":
                    self.flowing.wait()
                sink.sendall(self.inspect(data, way))
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def cut(self):
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.flowing.set()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.acceptor.join()
        self.cut()
        for each in [self.listener, *self.sockets]:
            each.close()
