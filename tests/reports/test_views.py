import io
import json
from xml.etree import ElementTree

from rich.console import Console

from fabricprobe.model.result import Check, Evidence, Finding, PortRow, Result, Suspect, Untested
from fabricprobe.reports import data, junit, page, terminal, words

MARKUP = "<script>alert(1)</script>[bold]\x1b[2J"


def result_with(text):
    finding = Finding(
        "node1 p",
        "slow",
        "fault",
        text,
        text,
        (Suspect("card", "node1", text, serial=text),),
        (Evidence(text, text),),
    )
    checks = (
        Check("bandwidth", [finding]),
        Check("ping", untested=[Untested("node2", None, "ping", text)]),
        Check("links"),
    )
    return Result(
        checks,
        (text,),
        (PortRow("node1", text, text),),
        simulated=True,
        run={"hosts": text, "started": ""},
    )


def shown(result):
    console = Console(file=io.StringIO())
    terminal.show(result, console)
    return console.file.getvalue()


def test_text_from_hosts_stays_text():
    result = result_with(MARKUP)
    assert "<script>" not in page.render(result)
    assert "[bold]" in shown(result)
    assert "\x1b" not in shown(result)
    assert "<script>" in ElementTree.fromstring(junit.render(result)).find(".//failure").text
    assert json.loads(data.render(result))["findings"][0]["summary"] == MARKUP


def test_every_view_of_a_simulation_says_so():
    for render in (page.render, junit.render, shown):
        assert "simulated" in render(result_with("text"))


def test_junit_counts_what_went_untested_as_an_error():
    suite = ElementTree.fromstring(junit.render(result_with("text")))[0]
    assert [[child.tag for child in case] for case in suite] == [["failure"], ["error"], []]


def test_a_result_with_no_check_is_not_a_pass():
    assert Result(()).verdict == "incomplete"


def test_one_reason_is_one_line():
    gaps = [
        Untested(f"n{node}", port, "ping", "why") for node in (1, 2, 3) for port in ("p10", "p2")
    ]
    assert words.gaps(gaps) == ["n[1-3] p2, p10: why"]
