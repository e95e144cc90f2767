"""audit finds each fault that is planted in the real placement and Cyborg, and its fixes work."""

import sys
from concurrent.futures import ThreadPoolExecutor

from controlplane import backends
from controlplane.cards import CARDS, OTHER_TYPE, SHARED, SINGLE, TYPE_B
from controlplane.devices import FUNCTION_PREFIX, MARK_PREFIX, mark_of

CRC, RSA = "4f6e8d0c2b1a49385766a5b4c3d2e1f0", "9d8c7b6a5f4e43219081a2b3c4d5e6f7"


def test_each_planted_fault_is_found_and_mended(control_plane, cloud, run_as):
    def run(*arguments):
        return run_as("service", "accel-sched", *arguments)

    def audit(*flags):
        result = run("audit", "-f", "value", "-c", "Provider", "-c", "Level", "-c", "Code", *flags)
        return sorted(result.stdout.splitlines())

    def expected(*findings):
        return sorted(f"{card.name} {finding}" for card, finding in findings)

    def abandon_load(card):
        command = "bind", "load", card.name, "--function", "crc"
        run_as("service", sys.executable, "-m", "controlplane.shims.killed", *command)
        control_plane.processes.wait_for("the load", lambda: cloud.devices.show(card).bitstream_id)

    def set_marks(card, *marks):
        others = [t for t in cloud.devices.traits(card) if not t.startswith(MARK_PREFIX)]
        cloud.devices.set_traits(card, [*others, *marks])

    cloud.reset()
    cloud.create_bitstream("crc-a", "crc", CRC)
    cloud.create_bitstream("crc-b", "crc", CRC, TYPE_B)
    rsa = cloud.create_bitstream("rsa-a", "rsa", RSA)
    (cycled, doubled), (mismarked, misloaded), (orphaned, held) = SHARED, SINGLE, OTHER_TYPE
    result = run("load", *(card.name for card in SHARED + SINGLE), "--function", "crc")
    assert result.returncode == 0, result.stdout + result.stderr

    cloud.devices.power_cycle(cycled)
    cloud.devices.set_traits(
        doubled, [*cloud.devices.traits(doubled), FUNCTION_PREFIX + RSA.upper()]
    )
    set_marks(mismarked, mark_of(rsa))
    cloud.cards.set_programming(misloaded, failure="returns False")
    with ThreadPoolExecutor() as pool:
        load = pool.submit(run, "load", misloaded.name, "--function", "rsa")
        control_plane.processes.wait_for(
            "the bind", lambda: cloud.devices.show(misloaded).bitstream_id == rsa
        )
        cloud.devices.let_reports_fall_due()
    assert load.result().returncode == 1
    assert "did not read the function" in load.result().stdout
    cloud.cards.set_programming(misloaded)
    set_marks(misloaded)
    # A mark is left alone for ten minutes, in case its load is still running.
    aged = "UPDATE placement.resource_providers SET updated_at = updated_at - INTERVAL 11 MINUTE"
    backends.sql(control_plane.workspace, control_plane.processes, aged)
    abandon_load(held)
    abandon_load(orphaned)
    placement = control_plane.api.placement
    shares = placement.get(f"/resource_providers/{cloud.devices.provider(orphaned)}/allocations")
    [hold] = shares.json()["allocations"]
    placement.delete(f"/allocations/{hold}")

    assert audit("--fix") == expected(
        (cycled, "error missing-trait"),
        (doubled, "error two-functions"),
        (misloaded, "error not-loaded"),
        (misloaded, "fixed unmarked"),
        (mismarked, "fixed wrong-mark"),
        (orphaned, "fixed orphan-request"),
        (held, "fixed abandoned-hold"),
    )
    run("load", cycled.name, doubled.name, misloaded.name, "--function", "crc")
    assert {cloud.cards.contents(card).name for card in SHARED + SINGLE} == {"crc-a"}

    assert run("inventory", "drain", cycled.host).returncode == 0
    control_plane.report_devices()
    assert "it is drained" in run("load", cycled.name, "--function", "rsa").stdout
    assert run("audit").stdout == "Placement and Cyborg agree.\n"
    cloud.reset()


def test_undraining_a_host_leaves_a_drained_card_and_a_disabled_one(control_plane, cloud, rows):
    cards = [card for card in CARDS if card.host == SHARED[0].host]
    drained = SHARED[0]
    cyborg, version = control_plane.api.accelerator, {"OpenStack-API-Version": "accelerator 2.3"}
    devices = cyborg.get("/devices", params={"hostname": drained.host}).json()["devices"]
    cloud.reset()
    rows("inventory", "drain", drained.name)
    rows("inventory", "drain", drained.host)

    def reserved_after_undrain():
        table = rows("inventory", "undrain", drained.host)
        return {row["Provider"] for row in table if row["Reserved"]}

    # Cyborg's API does not say which card a device is.
    for device in devices:
        cyborg.post(f"/devices/{device['uuid']}/disable", headers=version)
    assert reserved_after_undrain() == {card.name for card in cards}
    for device in devices:
        cyborg.post(f"/devices/{device['uuid']}/enable", headers=version)

    rows("inventory", "drain", drained.host)
    assert reserved_after_undrain() == {drained.name}
    rows("inventory", "undrain", drained.name)
