"""QEMU guests with Soft-RoCE and sshd: node1 upward, each with devices rxe0 upward."""

import json
import socket
import subprocess

from tests.lab import image
from tests.lab.switch import Switch
from tests.support import free_port, make_key, wait_until

# QEMU drops the memory barriers of a guest that can have only one processor, so its devices may
# miss a wake-up. With event_idx no other is ever sent, and the card is dead from then on.
NO_LOST_WAKE_UPS = "-smp 1,maxcpus=2 -global virtio-device.event_idx=off"


class Lab:
    def __init__(self, folder, nodes=4, rails=2):
        self.folder = folder
        self.rails = rails
        self.hosts = [f"node{number}" for number in range(1, nodes + 1)]
        self.host_range = f"node[1-{nodes}]"
        self.ssh_config = folder / "ssh_config"
        self.cables = {}
        self.guests = []

    def __enter__(self):
        self.switch = Switch()
        try:
            self.boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for guest in self.guests:
            guest.kill()
            guest.wait()
        self.switch.close()

    def boot(self):
        host_key, login_key = make_key(self.folder / "host"), make_key(self.folder / "login")
        initrd = image.initrd(self.folder, host_key, login_key)
        (self.folder / "known_hosts").write_text(f"lab {host_key.with_suffix('.pub').read_text()}")
        config = ""
        for number, host in enumerate(self.hosts, 1):
            port = free_port()
            config += f"Host {host}\n  Port {port}\n"
            self.guests.append(
                subprocess.Popen(
                    self.qemu(number, host, port, initrd),
                    stdin=subprocess.DEVNULL,
                    start_new_session=True,
                )
            )
        self.ssh_config.write_text(
            f"{config}Host *\n  HostName 127.0.0.1\n  User root\n  HostKeyAlias lab\n"
            f"  IdentityFile {login_key}\n  IdentitiesOnly yes\n"
            f"  UserKnownHostsFile {self.folder}/known_hosts\n"
        )
        wait_until(lambda: all(map(self.booted, self.hosts)), seconds=240)

    def booted(self, host):
        assert all(guest.poll() is None for guest in self.guests), "a guest stopped while booting"
        return "ready-for-logins" in self.console(host)

    def console(self, host):
        path = self.folder / f"{host}.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def qemu(self, number, host, port, initrd):
        argv = f"""
            setpriv --pdeathsig KILL
            qemu-system-x86_64 -M q35 -accel tcg -cpu max -m 384 -nodefaults -display none
            {NO_LOST_WAKE_UPS}
            -no-reboot -serial file:{self.folder}/{host}.log
            -qmp unix:{self.folder}/{host}.qmp,server=on,wait=off
            -virtfs local,path=/usr,mount_tag=usr,security_model=none,readonly=on,multidevs=remap
            -netdev user,id=login,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22
            -device virtio-net-pci,netdev=login,romfile=
        """.split()
        for rail in range(self.rails):
            mac, path = f"52:54:00:77:{rail:02x}:{number:02x}", self.folder / f"{host}.rxe{rail}"
            self.cables[host, f"rxe{rail}"] = self.switch.plug(path, mac, rail)
            card = f"netdev=rxe{rail},romfile=,mac={mac},speed=1000,duplex=full"
            argv += f"""
                -netdev stream,id=rxe{rail},server=off,addr.type=unix,addr.path={path}
                -device pcie-root-port,id=slot{rail},chassis={rail + 1},x-speed=16,x-width=16
                -device virtio-net-pci,bus=slot{rail},{card}
            """.split()
        boot = f"console=ttyS0 quiet panic=-1 mitigations=off node={number} rails={self.rails}"
        boot += " possible_cpus=1"  # or Linux gives up the TSC, and perftest cannot time itself
        return [*argv, "-kernel", image.kernel(), "-initrd", initrd, "-append", boot]

    def ssh(self, host, command):
        argv = ["ssh", "-n", "-F", self.ssh_config, host, command]
        return subprocess.run(argv, capture_output=True, text=True, timeout=60)

    def throttle(self, host, device, share):
        """Share 0 drops every frame while the link stays up."""
        self.cables[host, device].share = share

    def set_link(self, host, device, up):
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.connect(str(self.folder / f"{host}.qmp"))
            replies = monitor.makefile()
            replies.readline()
            for command in (
                {"execute": "qmp_capabilities"},
                {"execute": "set_link", "arguments": {"name": device, "up": up}},
            ):
                monitor.sendall(json.dumps(command).encode())
                assert "return" in replies.readline()
        state = f"cat /sys/class/infiniband/{device}/ports/1/state"
        wait_until(lambda: ("ACTIVE" in self.ssh(host, state).stdout) == up)
