"""The guests' kernel and initial file system. Everything else is this machine's /usr."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / ".lab"
PACKAGES = (HERE / "packages.txt").read_text().split()
TENANT_PASSWORD = "lab-tenant"
MODULES = "virtio_pci virtio_net 9pnet_virtio 9p crc32_generic rdma_rxe rdma_ucm ib_umad"


def run(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def missing_packages():
    if not shutil.which("dpkg-query"):
        return PACKAGES
    listing = run("dpkg-query", "-W", "-f", "${Package} ${db:Status-Status}\n").splitlines()
    return [name for name in PACKAGES if f"{name} installed" not in listing]


def kernel():
    """Debian's kernel, unpacked under CACHE and never installed."""
    folder = CACHE / "kernel"
    if not folder.exists():
        CACHE.mkdir(exist_ok=True)
        depends = run("apt-cache", "depends", "linux-image-amd64")
        package = re.search(r"Depends: (linux-image-\S+)", depends)[1]
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            run("apt-get", "download", "-qq", package, cwd=scratch, stderr=subprocess.DEVNULL)
            unpacked = Path(scratch, "kernel")
            run("dpkg-deb", "-x", next(Path(scratch).glob("*.deb")), unpacked)
            run("/sbin/depmod", "-b", unpacked, package.removeprefix("linux-image-"))
            unpacked.rename(folder)
    return next(folder.glob("boot/vmlinuz-*"))


def initrd(folder, host_key, login_key):
    root = folder / "root"
    for name in "boot/modules usr proc sys dev tmp run/sshd etc/ssh root/.ssh tenant".split():
        (root / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    version = kernel().name.removeprefix("vmlinuz-")
    needed = run(
        "/sbin/modprobe", "-d", CACHE / "kernel", "-S", version, "-aD", *MODULES.split()
    )  # fmt: skip
    for order, path in enumerate(dict.fromkeys(re.findall(r"^insmod (\S+)", needed, re.M))):
        shutil.copy(path, root / f"boot/modules/{order:02}.ko")
    for name in ("alternatives", "libibverbs.d"):
        shutil.copytree(f"/etc/{name}", root / "etc" / name, symlinks=True)
    for source, target in {
        "/bin/busybox": "boot/busybox",
        "/etc/ld.so.cache": "etc/ld.so.cache",
        HERE / "init.sh": "init",
        host_key: "etc/ssh/key",
        f"{login_key}.pub": "root/.ssh/authorized_keys",
    }.items():
        shutil.copy(source, root / target)
    (root / "init").chmod(0o755)
    # The tenant has no root, logs in by password, and has a talkative shell that is not bash.
    hashed = run("openssl", "passwd", "-6", TENANT_PASSWORD).strip()
    for name, text in {
        "etc/passwd": "root:*:0:0::/root:/bin/sh\nsshd:*:100:100::/:/bin/false\n"
        f"tenant:{hashed}:1000:1000::/tenant:/bin/tcsh\n",
        "etc/ssh/sshd_config": "HostKey /etc/ssh/key\nStrictModes no\n",
        "tenant/.cshrc": "echo -n Willkommen\nsetenv LC_ALL de_DE.UTF-8\nsetenv PATH /usr/bin\n",
    }.items():
        (root / name).write_text(text)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    image = folder / "initrd"
    run("cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", image, input=names, cwd=root)
    return image
