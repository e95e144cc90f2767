"""The codes of audit's findings. Scripts and alerts depend on them, so none ever changes."""

from accel_sched.commands.shared.findings import ERROR, WARNING, Finding

# This gives each code its level.
CODES = {
    "abandoned-hold": ERROR,
    "failed-load": ERROR,
    "lost-drain": ERROR,
    "missing-trait": ERROR,
    "no-deployable": ERROR,
    "no-function": ERROR,
    "not-loaded": ERROR,
    "orphan-request": ERROR,
    "pci-region": WARNING,
    "two-functions": ERROR,
    "unchecked-servers": WARNING,
    "unmarked": WARNING,
    "wrong-function": ERROR,
    "wrong-mark": ERROR,
}


def finding(code: str, subject: str, cause: str, fix: str, value: str = "") -> Finding:
    return Finding(CODES[code], cause, fix, code, subject, value)
