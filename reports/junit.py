"""junit.xml: a fault is a failure, and what went untested is an error, never a skip."""

from xml.etree import ElementTree

from fabricprobe.model.result import Result
from fabricprobe.reports import words

TAGS = {"fault": "failure", "incomplete": "error", "pass": "system-out"}


def render(result: Result) -> str:
    verdicts = [check.verdict for check in result.checks]
    name = "fabricprobe (simulated)" if result.simulated else "fabricprobe"
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name=name,
        tests=str(len(verdicts)),
        failures=str(verdicts.count("fault")),
        errors=str(verdicts.count("incomplete")),
        time=str(result.timing.wall_s),
    )
    for check in result.checks:
        case = ElementTree.SubElement(
            suite, "testcase", classname=name, name=words.printable(check.name)
        )
        if lines := words.details(check):
            outcome = ElementTree.SubElement(case, TAGS[check.verdict])
            outcome.text = "\n".join(lines)
            if not check.passed:
                outcome.set("message", lines[0])
    return ElementTree.tostring(root, encoding="unicode") + "\n"
