"""Prints a report of `whowhere doctor`."""

import json

from whowhere_tools.doctor.report import Finding, Report
from whowhere_tools.output.terminal import say, show


def print_report(report: Report, as_json: bool) -> None:
    """Print the findings, grouped by subject, and then the number of faults."""
    by_subject: dict[str, list[Finding]] = {}
    for finding in report.findings:
        by_subject.setdefault(finding.subject, []).append(finding)
    for subject, findings in by_subject.items():
        if not as_json:
            show(subject)
        for finding in findings:
            if as_json:
                _print_json(finding)
            else:
                _print_text(finding)
    count = report.fault_count
    say(f"{count or 'No'} {'fault' if count == 1 else 'faults'}.")


def _print_json(finding: Finding) -> None:
    fields = {
        "level": finding.level.value,
        "subject": finding.subject,
        "text": finding.text,
        "fix": finding.fix or None,
        "code": finding.code or None,
    }
    show(json.dumps(fields))


def _print_text(finding: Finding) -> None:
    code = f" [{finding.code}]" if finding.code else ""
    show(f"  {finding.level.value:6} {finding.text}{code}")
    if finding.fix:
        show(f"         fix: {finding.fix}")
