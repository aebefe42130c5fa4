"""A Debian machine with systemd, under qemu's software emulation and without a network."""

import base64
import shlex
import shutil
import socket
import subprocess

from harness.dockerfile import ROOTS, built_root, run_in_root
from harness.system import Process

PACKAGES = "linux-image-cloud-amd64 systemd-sysv dbus udev sudo curl procps"
PATIENCE_SECONDS = 1800

# For each line on the second serial port, runs that script and answers with a line.
AGENT = """#!/bin/sh
exec <>/dev/ttyS1 >&0
stty raw -echo
echo ready
while read -r script; do
    sh -ec "$(echo "$script" | base64 -d)" </dev/null >/run/output 2>&1
    echo "$? $(base64 -w0 /run/output)"
done
"""
AGENT_UNIT = """[Unit]
After=nginx.service redis-server.service
[Service]
ExecStart=/usr/local/bin/agent
[Install]
WantedBy=multi-user.target
"""


def machine_root():
    """Its file system, built once. It takes root, and Debian's mirror."""
    root = ROOTS / "machine"
    if not root.exists():
        unfinished = root.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        subprocess.run(["cp", "-a", built_root("base"), unfinished], check=True)
        run_in_root(unfinished, f"""apt-get update
            apt-get install -y --no-install-recommends {PACKAGES}""")
        unfinished.rename(root)
    return root


def make_disk(disk, package):
    """With a user `operator1` who may use sudo, the package in /root, and what it depends on."""
    root = machine_root()
    depends = subprocess.check_output(["dpkg", "-f", package, "Depends"], text=True).strip()
    (root / "usr/local/bin/agent").write_text(AGENT)
    (root / "etc/systemd/system/agent.service").write_text(AGENT_UNIT)
    (root / "etc/sudoers.d/operator1").write_text("operator1 ALL=(ALL) NOPASSWD: ALL\n")
    (root / "etc/fstab").write_text("/dev/vda / ext4 defaults 0 0\n")
    shutil.copy(package, root / "root/headgate.deb")
    run_in_root(root, f"""apt-get satisfy -y --no-install-recommends {shlex.quote(depends)}
        id operator1 || useradd --create-home operator1
        chmod +x /usr/local/bin/agent
        systemctl enable agent""")
    subprocess.run(["mkfs.ext4", "-q", "-d", root, disk, "3G"], check=True)


class Machine:
    def __init__(self, folder, package):
        make_disk(folder / "disk", package)
        root = machine_root()
        with socket.create_server(str(folder / "agent"), family=socket.AF_UNIX) as listener:
            listener.settimeout(PATIENCE_SECONDS)
            # With -icount the guest's clock follows its instructions, so a busy host trips none of
            # its time-outs.
            self.qemu = Process([
                "qemu-system-x86_64", "-accel", "tcg", "-icount", "shift=1", "-m", "1024",
                "-nodefaults", "-display", "none", "-nic", "none", "-no-reboot",
                "-kernel", root / "vmlinuz", "-initrd", root / "initrd.img",
                "-append", "root=/dev/vda rw console=ttyS0 quiet mitigations=off panic=-1",
                "-drive", f"file={folder}/disk,format=raw,if=virtio,cache=unsafe",
                "-serial", f"file:{folder}/console", "-serial", f"unix:{folder}/agent",
            ], folder / "qemu.log")
            self._channel = listener.accept()[0]
        self._channel.settimeout(PATIENCE_SECONDS)
        self._answers = self._channel.makefile("rb")

    def await_boot(self):
        assert self._answers.readline().strip().endswith(b"ready"), self.qemu.output()
        self.run("rm /usr/sbin/policy-rc.d")  # so that a package starts its service

    def run(self, script, succeeds=True):
        """As root. Returns what it printed."""
        self._channel.sendall(base64.b64encode(script.encode()) + b"\n")
        status, _, encoded = self._answers.readline().partition(b" ")
        output = base64.b64decode(encoded).decode(errors="replace").strip()
        print(f"# {script}\n{output}", flush=True)
        assert (int(status) == 0) == succeeds, f"{script}\n{output}"
        return output

    def wait_until(self, condition):
        self.run(f"for try in $(seq 120); do {condition} && exit; sleep 0.5; done; exit 1")

    def close(self):
        self._answers.close()
        self._channel.close()
        self.qemu.stop()
