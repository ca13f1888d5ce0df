"""The conformance suite, `anabranch check`."""

import json

from step import Kit

from .machine import anabranch


def run(kit: Kit) -> None:
    ran = anabranch("check", "--json", kinds=kit.kinds)
    if not ran.stdout.strip():
        ran.check_returncode()
    for device in json.loads(ran.stdout)["devices"]:
        text = f"{device['passed']} passed, {device['failed']} failed"
        details = "\n".join(f"{one['case']}: {one['error']}" for one in device["failures"])
        status = "failed" if device["failed"] else "ok"
        kit.row(f"conformance on {device['device']}", text, status, details=details)
