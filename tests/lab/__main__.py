"""`make lab`: boots the guests, and takes commands that break and mend their cables."""

import sys
import tempfile
from pathlib import Path

from tests.lab.guests import Lab
from tests.lab.image import missing_packages

HELP = """\
In another terminal:
  .venv/bin/fabricprobe accept -w '{lab.host_range}' -F {lab.ssh_config} --profile lab
Here: slow, dead, down or mend, a host and a device, as in "slow node2 rxe1". Ctrl-D ends it."""
CABLES = {"slow": (0.3, True), "dead": (0, True), "down": (1, False), "mend": (1, True)}

if missing := missing_packages():
    sys.exit(f"The lab needs: apt-get install --no-install-recommends {' '.join(missing)}")
print("Booting...", flush=True)
with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab:
    print(HELP.format(lab=lab), flush=True)
    for line in sys.stdin:
        action, *place = line.split() or [""]
        if action in CABLES and tuple(place) in lab.cables:
            share, up = CABLES[action]
            lab.throttle(*place, share)
            lab.set_link(*place, up)
            print("Done.", flush=True)
        else:
            print(HELP.format(lab=lab), flush=True)
