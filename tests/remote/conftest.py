"""A real sshd on the loopback address, which any host name reaches."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest

from tests.support import free_port, make_key, wait_until


def answers(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@pytest.fixture(scope="session")
def server(tmp_path_factory, needs):
    needs([] if os.path.exists("/usr/sbin/sshd") and shutil.which("ssh") else ["openssh-server"])
    folder, port = tmp_path_factory.mktemp("sshd"), free_port()
    host_key, login_key = make_key(folder / "host"), make_key(folder / "login")
    (folder / "banner").write_text("Authorised use only.\n")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {host_key}\nAuthorizedKeysFile {login_key}.pub\n"
        f"Banner {folder}/banner\nStrictModes no\nPasswordAuthentication no\nPidFile none\n"
        f"SetEnv HOME={folder} PATH={os.path.dirname(sys.executable)}:/usr/bin:/bin\n"
    )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    log = folder / "log"
    with subprocess.Popen(
        ["/usr/sbin/sshd", "-D", "-f", folder / "sshd_config", "-E", log]
    ) as sshd:
        try:
            wait_until(lambda: answers(port))
            yield SimpleNamespace(
                port=port, login_key=login_key, public=(folder / "host.pub").read_text(), log=log
            )
        finally:
            sshd.terminate()


@pytest.fixture
def site(server, tmp_path):
    """`site.config(*lines)` writes an SSH configuration whose own lines come first."""
    known_hosts = tmp_path / "known_hosts"
    known_hosts.write_text(f"site {server.public}")

    def config(*lines, key=True):
        (tmp_path / "included").write_text(
            f"HostName 127.0.0.1\nPort {server.port}\nUser {getpass.getuser()}\nHostKeyAlias site\n"
            f"UserKnownHostsFile {known_hosts}\n"
            f"IdentityFile {server.login_key if key else '/nonexistent'}\n"
        )
        (tmp_path / "config").write_text(
            "\n".join([*lines, "Host *", f"Include {tmp_path}/included\n"])
        )
        return tmp_path / "config"

    return SimpleNamespace(config=config, known_hosts=known_hosts, server=server)
