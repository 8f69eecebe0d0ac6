"""The journal of raw outputs."""

import gzip
import json
import zlib

import pytest

from fabricprobe.engine.journal import MOST_WAITING, Journal
from fabricprobe.model.steps import PORT, Output, Step
from fabricprobe.reports.raw.journal import entries
from tests.support import wait_until

STEP = Step("gpu1", "echo", ("echo",), 1)


def test_a_line_can_be_read_while_the_run_waits_for_the_next(tmp_path):
    path = tmp_path / "raw.jsonl.gz"
    journal = Journal(path)
    journal.add("Looking", 1, Output(STEP, "exited", 0, "the only line"))
    wait_until(lambda: b"the only line" in zlib.decompressobj(31).decompress(path.read_bytes()))
    journal.close()


@pytest.mark.parametrize("spaced", [False, True], ids=["as written", "as 0.2 stored it"])
def test_the_report_reads_a_line_back(tmp_path, spaced):
    journal = Journal(path := tmp_path / "raw.jsonl.gz")
    client = Step("gpu2", "echo", ("echo", "a,\nb", PORT), 1, server=STEP)
    journal.add("Looking", 1, Output(client, "exited", 0, 'one,\n"two"\n', port=7))
    journal.close()
    if spaced:
        line = json.dumps(json.loads(gzip.decompress(path.read_bytes())))
        path.write_bytes(gzip.compress(line.encode()))
    ((entry, heads),) = entries(path, lambda host, tool, _: [host, tool])
    assert heads == ["gpu2", "echo"] and entry.server["host"] == "gpu1"
    assert (entry.argv, entry.stdout) == (["echo", "a,\nb", "7"], 'one,\n"two"\n')


def test_a_burst_is_kept_whole_and_in_order(tmp_path):
    journal = Journal(tmp_path / "raw.jsonl.gz")
    texts = [f"{number} \udcff" for number in range(3 * MOST_WAITING)]
    for text in texts:
        journal.add("Looking", 1, Output(STEP, "exited", 0, text))
    journal.close()
    with gzip.open(tmp_path / "raw.jsonl.gz") as lines:
        assert [json.loads(line)["stdout"] for line in lines] == texts
