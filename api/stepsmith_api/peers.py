"""Which user of this machine is at the other end of a loopback connection.

Linux answers through sock_diag(7), with one lookup however many connections are open.
"""

import socket
import struct
import sys

Address = tuple[str, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_TCP_LISTEN, _ANY = 10, 0xFFFFFFFF

_HEADER = struct.Struct("=IHH8x")  # nlmsghdr: length, type, flags
_QUESTION = struct.Struct("=BB2xIHH16s16s4xII")  # inet_diag_req_v2
_ANSWER = struct.Struct("=xB62xII")  # inet_diag_msg: state, uid, inode


def user_of(client: Address, server: Address) -> int | None:
    """The uid of the client's socket, or None where the system cannot tell."""
    if sys.platform != "linux":
        return None
    try:
        reply = _ask_kernel(client, server)
    except OSError:  # some sandboxes have no netlink
        return None
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = _ANSWER.unpack_from(reply, _HEADER.size)
    # A closed socket has no inode, and shows uid 0 whoever had it. With no such connection at
    # all, the kernel answers with any socket that listens on the client's port.
    return int(uid) if inode and state != _TCP_LISTEN else None


def _ask_kernel(client: Address, server: Address) -> bytes:
    family = socket.AF_INET6 if ":" in server[0] else socket.AF_INET
    ports = [socket.htons(port) for _, port in (client, server)]
    hosts = [socket.inet_pton(family, host) for host, _ in (client, server)]
    question = _QUESTION.pack(family, socket.IPPROTO_TCP, _ANY, *ports, *hosts, _ANY, _ANY)
    header = _HEADER.pack(_HEADER.size + len(question), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + question)
        return kernel.recv(4096, socket.MSG_DONTWAIT)  # it answers before `send` returns
