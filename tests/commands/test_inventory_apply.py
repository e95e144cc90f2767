"""apply, drain and undrain against the real placement."""

import itertools
import pathlib

import pytest

from accel_sched import sandbox
from accel_sched.clients import rest
from accel_sched.clients.placement import PlacementClient
from accel_sched.fpga.marks import Mark
from accel_sched.model import ownership

EXAMPLE = pathlib.Path(__file__).parents[2] / "etc" / "inventory.yaml"
FPGA, DDR = "CUSTOM_ACCELERATOR_FPGA", "CUSTOM_ACCELERATOR_MEMORY_DDR"
ANY_FPGA = {f"resources1:{FPGA}": "1"}
MARK = Mark(image="5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11").trait
CARD = """{name: c, type: FPGA, vendor: Intel, memory: {DDR: 1GB},
           regions: [{name: 'r[0-1]', function: F1, programmable: true}]}"""


@pytest.fixture
def apply(cloud, os_cloud, cli, tmp_path):
    """Apply a file that gives these devices to host a, which is there with host b."""
    cloud.reset(sandbox.host("a"), sandbox.host("b"))

    def apply(devices, *options, host="a"):
        path = tmp_path / "inventory.yaml"
        path.write_text(f"version: 1\nhosts: [{{name: '{host}', devices: [{devices}]}}]")
        cloud.placement.requests()
        result = cli("inventory", "apply", path, *options)
        result.writes = [r for r in cloud.placement.requests() if not r.startswith("GET")]
        return result

    return apply


@pytest.fixture
def before_each_write(monkeypatch):
    """Run a function between the command's reading of providers and each of its writes."""
    request = rest.Service.request

    def install(hook):
        def intercept(self, method, path, *args, **kwargs):
            if method != "GET" and path.startswith("/resource_providers") and not busy:
                busy.append(True)
                try:
                    hook(path)
                finally:
                    busy.clear()
            return request(self, method, path, *args, **kwargs)

        busy = []
        monkeypatch.setattr(rest.Service, "request", intercept)

    return install


def providers(cloud):
    client = cloud.placement.client
    return {p.name: client.read(p) for p in client.providers() if p.parent}


def reserved(cloud):
    found = providers(cloud).items()
    return {name for name, p in found if any(i.reserved for i in p.inventories.values())}


def add_trait(cloud, name, trait):
    client = cloud.placement.client
    provider = client.read_traits(client.providers(name=name)[0])
    client.create_trait(trait)
    client.set_traits(provider.uuid, provider.generation, provider.traits | {trait})


def test_the_scheduler_finds_the_examples_hardware(cloud, os_cloud, cli):
    cloud.reset(*map(sandbox.host, ["fpga01", "fpga02", "mixed01"]))
    result = cli("inventory", "apply", EXAMPLE)
    assert (result.status, result.out.splitlines()[-1]) == (0, "Providers: 9 created.")
    warm = {**ANY_FPGA, "function1:d8424dc4-a4a3-c413-f89e-433683f9040b": "required"}
    regions = {cloud.boot(warm).groups["1"][0] for _ in range(2)}
    assert regions == {"fpga01_card0_r0", "fpga02_card0_r0"}
    assert cloud.boot({**ANY_FPGA, "function1:3AFB": "required"}).groups["1"] == ["mixed01_nic0"]


def test_a_second_run_writes_nothing(apply, cloud):
    assert apply(CARD).status == 0
    assert all(ownership.MARK in provider.traits for provider in providers(cloud).values())
    again = apply(CARD, "--prune")
    assert (again.status, again.out, again.writes) == (0, "Nothing to change.\n", [])


def test_a_dry_run_shows_the_difference_and_writes_nothing(apply):
    apply("{name: g, type: GPU, vendor: AMD}, {name: old, type: GPU}")
    devices = "{name: g, type: GPU, vendor: NVIDIA, slots: 2}, {name: new, type: HPTS}"
    result = apply(devices, "--dry-run", "--prune")
    assert result.writes == []
    assert result.out.splitlines() == [
        "remove a_old",
        "update a_g",
        "  - CUSTOM_ACCELERATOR_GPU=1",
        "  - CUSTOM_GPU_AMD",
        "  + CUSTOM_ACCELERATOR_GPU=2",
        "  + CUSTOM_GPU_NVIDIA",
        "create a_new",
        "  + CUSTOM_ACCELERATOR_HPTS=1",
        "Providers: 1 to create, 1 to update, 1 to remove. Nothing was written.",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [("Intel", "Intel"), ("Intel", "AMD"), ("F1", "F2"), ("true", "false"), ("r[0-1]", "r[0,2]")],
)
def test_a_mark_stays_whatever_the_file_says_of_its_region(apply, cloud, old, new):
    apply(CARD)
    add_trait(cloud, "a_c_r0", MARK)
    result = apply(CARD.replace(old, new), "--prune")
    assert result.status == 0
    assert [name for name, one in providers(cloud).items() if MARK in one.traits] == ["a_c_r0"]
    assert ("run accel-sched unmark a_c_r0" in result.out) == (new == "F2")


def test_a_renamed_region_is_new_and_the_old_one_keeps_its_mark_while_it_lasts(apply, cloud):
    apply(CARD)
    add_trait(cloud, "a_c_r0", MARK)
    cloud.occupy("a_c_r0", {FPGA: 1})
    assert "blocked a_c_r0" in apply(CARD.replace("r[0-1]", "s[0-1]"), "--prune").out
    assert [name for name, one in providers(cloud).items() if MARK in one.traits] == ["a_c_r0"]


def test_a_mark_that_is_written_during_a_run_stays(apply, cloud, before_each_write):
    apply(CARD)
    once = [MARK]
    before_each_write(lambda path: once and add_trait(cloud, "a_c_r0", once.pop()))
    assert apply(CARD.replace("Intel", "AMD")).status == 0
    assert {MARK, "CUSTOM_FPGA_AMD"} <= providers(cloud)["a_c_r0"].traits


def test_link_groups_from_the_file_keep_a_servers_devices_together(apply, cloud):
    cards = "{name: 'g[0,2]', type: GPU, link_group: 0}, {name: 'g[1,3]', type: GPU, link_group: b}"
    apply(cards)
    specs = {f"resources{n}:CUSTOM_ACCELERATOR_GPU": "1" for n in (1, 2)}
    specs |= {"group_policy": "none", "others:together:link": "required"}
    pairs = {frozenset(s.groups["1"] + s.groups["2"]) for s in cloud.boot_many(2, specs)}
    assert pairs == {frozenset({"a_g0", "a_g2"}), frozenset({"a_g1", "a_g3"})}
    assert "  - CUSTOM_LINK_GROUP_B" in apply(cards.replace(", link_group: b", "")).out


def test_other_peoples_traits_and_a_function_loaded_since_stay(apply, cloud):
    apply(CARD)
    add_trait(cloud, "a_c_r0", "CUSTOM_FPGA_INTEL_UNDER_REPAIR")
    cloud.program("a_c_r0", "gzip")
    unchanged = apply(CARD)
    assert unchanged.writes == []
    assert f"keep a_c_r0: holds {sandbox.function_trait('gzip')}" in unchanged.out
    apply(CARD.replace("Intel", "Altera"))
    traits = {t for t in providers(cloud)["a_c_r0"].traits if not ownership.is_bookkeeping(t)}
    assert traits == {
        "CUSTOM_FPGA_ALTERA",
        "CUSTOM_FPGA_INTEL_UNDER_REPAIR",
        "CUSTOM_PROGRAMMABLE",
        sandbox.function_trait("gzip"),
    }


def test_only_prune_removes_and_only_our_providers_on_the_files_hosts(apply, cloud):
    lookalike = sandbox.Provider("a_theirs", {FPGA: 1}, [ownership.MARK])
    cloud.reset(sandbox.host("a", lookalike), sandbox.host("b"))
    apply("{name: c, type: FPGA, regions: [{name: r}]}", host="a,b")
    kept = apply("")
    assert (kept.status, kept.writes) == (0, [])
    assert "keep a_c: not in the file; --prune removes it" in kept.out
    pruned = apply("", "--prune")
    assert set(providers(cloud)) == {"a_theirs", "b_c", "b_c_r"}
    assert providers(cloud)["a_theirs"].generation == 0
    assert "not pruned: b;" in pruned.err


def test_prune_leaves_what_a_server_holds(apply, cloud):
    apply(CARD)
    cloud.occupy("a_c_r1", {FPGA: 1})
    result = apply("", "--prune")
    assert set(providers(cloud)) == {"a_c", "a_c_r1"}
    assert result.status == 1
    assert result.err.endswith(
        "a_c_r1 is blocked: not in the file, but servers hold it (and 1 more)\n"
    )


def test_a_card_is_not_offered_whole_until_its_former_regions_are_gone(apply, cloud):
    apply("{name: c, type: FPGA, regions: [{name: 'r[0-1]'}]}")
    whole = "{name: c, type: FPGA}"
    assert "a_c is blocked: its former region a_c_r0 has to be pruned first" in apply(whole).err
    server = cloud.boot(ANY_FPGA)
    assert apply(whole, "--prune").status == 1
    with pytest.raises(sandbox.NoValidHost):
        cloud.boot(ANY_FPGA)
    cloud.delete(server)
    assert apply(whole, "--prune").status == 0
    assert cloud.boot(ANY_FPGA).groups["1"] == ["a_c"]


def test_a_claim_during_the_run_saves_a_region_and_blocks_its_card(apply, cloud, before_each_write):
    apply("{name: c, type: FPGA, regions: [{name: r}]}")
    before_each_write(lambda _: cloud.occupy("a_c_r", {FPGA: 1}))
    assert "a_c_r is blocked" in apply("{name: c, type: FPGA}", "--prune").err
    assert {n: list(p.inventories) for n, p in providers(cloud).items()} == {
        "a_c": [],
        "a_c_r": [FPGA],
    }


def test_a_region_that_another_run_just_pruned_does_not_block_its_card(apply, cloud, monkeypatch):
    apply("{name: c, type: FPGA, regions: [{name: r}]}")
    listed = cloud.placement.client.providers()
    region = providers(cloud)["a_c_r"]
    cloud.placement.api.request("DELETE", f"/resource_providers/{region.uuid}")
    monkeypatch.setattr(PlacementClient, "providers", lambda _: listed)
    assert apply("", "--prune").out == "remove a_c\nProviders: 1 removed.\n"


def test_a_provider_that_someone_renamed_stops_the_run(apply, cloud):
    apply("{name: g, type: GPU}")
    path = f"/resource_providers/{providers(cloud)['a_g'].uuid}"
    cloud.placement.api.request("PUT", path, {"name": "left"})
    result = apply("{name: g, type: GPU, slots: 2}")
    assert (result.status, result.writes) == (1, [])
    assert "host a: a_g was renamed to left; rename it back" in result.err


@pytest.mark.parametrize(
    ("second_host", "message"),
    [
        (sandbox.host("b.example.org"), "no compute node of this name; did you mean b.example.org"),
        (sandbox.host("b", inventory={FPGA: 2}), f"still has flat inventory of {FPGA}"),
        (sandbox.host("b", inventory={DDR: 2}), f"still has flat inventory of {DDR}"),
        (sandbox.host("b", sandbox.Provider("b_c")), "has the name b_c already"),
    ],
)
def test_one_bad_host_stops_the_run_before_the_first_write(apply, cloud, second_host, message):
    cloud.reset(sandbox.host("a"), second_host)
    result = apply(CARD, host="a,b")
    assert (result.status, result.out, result.writes) == (1, "", [])
    assert "inventory.yaml: host b: " in result.err
    assert message in result.err


def test_a_run_killed_at_any_write_offers_nothing_wrong_and_is_finished_by_the_next(
    apply, cloud, before_each_write
):
    card = CARD.replace("r[0-1]", "r0")
    apply(card)
    finished = providers(cloud)

    def kill(_):
        if next(countdown) == 0:
            raise RuntimeError("killed")

    before_each_write(kill)
    for writes_made in range(6):  # For each of two providers: create, traits, inventory.
        cloud.reset(sandbox.host("a"))
        countdown = itertools.count(writes_made, -1)
        assert apply(card).err == "killed\n"
        for name, provider in providers(cloud).items():
            assert not provider.inventories or provider.traits == finished[name].traits
        assert apply(card).status == 0
        assert providers(cloud) == finished


WHOLE, SPLIT = "{name: c, type: FPGA}", "{name: c, type: FPGA, regions: [{name: r}]}"


@pytest.mark.parametrize(
    ("old", "new"),
    [(SPLIT, SPLIT.replace("name: r", "name: s")), (SPLIT, WHOLE), (WHOLE, SPLIT)],
    ids=["renamed", "joined", "split"],
)
def test_a_drained_card_stays_drained_wherever_a_run_is_killed(
    apply, cloud, cli, before_each_write, old, new
):
    def kill(_):
        if next(countdown) == 0:
            raise RuntimeError("killed")

    before_each_write(kill)
    for writes_made in itertools.count():
        cloud.reset(sandbox.host("a"))
        countdown = itertools.repeat(None)
        apply(old)
        cli("inventory", "drain", "a_c")
        countdown = itertools.count(writes_made, -1)
        if apply(new, "--prune").status == 0:
            break
        assert apply(new, "--prune").status == 0
        [inventory] = (i for p in providers(cloud).values() for i in p.inventories.values())
        assert inventory.reserved == inventory.total
    assert writes_made > 1


def test_a_conflict_is_retried_and_the_other_write_survives(apply, cloud, before_each_write):
    rivals = ["CUSTOM_ONE", "CUSTOM_TWO"]
    before_each_write(
        lambda path: path.endswith("traits") and rivals and add_trait(cloud, "a_g", rivals.pop())
    )
    result = apply("{name: g, type: GPU, vendor: AMD}")
    assert result.out.endswith("Providers: 1 created.\n")
    assert {"CUSTOM_ONE", "CUSTOM_TWO", "CUSTOM_GPU_AMD"} < providers(cloud)["a_g"].traits


def test_a_claim_during_the_run_stops_the_shrinking(apply, cloud, before_each_write):
    apply("{name: d, type: FPGA, slots: 4}")
    before_each_write(lambda _: cloud.occupy("a_d", {FPGA: 3}))
    result = apply("{name: d, type: FPGA, slots: 2}")
    assert (result.status, providers(cloud)["a_d"].inventories[FPGA].total) == (1, 4)
    assert f"a_d is blocked: servers hold 3 of {FPGA}" in result.err


def test_endless_conflicts_end_in_one_line(apply, cloud, before_each_write, monkeypatch):
    monkeypatch.setattr("accel_sched.clients.placement.ATTEMPTS", 2)
    apply("{name: g, type: GPU}")
    rivals = (f"CUSTOM_RIVAL_{number}" for number in itertools.count())
    before_each_write(lambda _: add_trait(cloud, "a_g", next(rivals)))
    result = apply("{name: g, type: GPU, slots: 2}")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert result.err.startswith("gave up on a after 2 attempts")


def test_a_drained_host_takes_no_server_until_undrained_whatever_apply_does(apply, cloud, cli):
    apply(CARD)
    cloud.occupy("a_c_r0", {FPGA: 1})
    assert cli("inventory", "drain", "a", "-f", "value").out.splitlines() == [
        f"a_c {DDR} 1024 1024 0",
        f"a_c_r0 {FPGA} 1 1 1",
        f"a_c_r1 {FPGA} 1 1 0",
    ]
    assert apply(CARD).writes == []
    assert apply(CARD.replace("r[0-1]'", "r[0-2]', slots: 2")).status == 0
    with pytest.raises(sandbox.NoValidHost):
        cloud.boot(ANY_FPGA)
    assert cli("inventory", "undrain", "a").status == 0
    assert reserved(cloud) == set()
    assert cloud.boot(ANY_FPGA).host == "a"


def test_a_region_drains_alone_and_comes_back_with_its_cards_memory(apply, cloud, cli):
    apply(CARD, host="a,b")
    cli("inventory", "drain", "a_c_r[0-1]")
    assert reserved(cloud) == {"a_c_r0", "a_c_r1"}
    cli("inventory", "drain", "a_c")
    cli("inventory", "undrain", "a_c_r1")
    assert reserved(cloud) == {"a_c_r0"}


@pytest.mark.parametrize(
    ("drained", "undrained", "left"),
    [
        (["a_c", "a"], "a", {"a_c", "a_c_r0", "a_c_r1", "a_c_r2"}),
        (["a", "a_c"], "a", {"a_c", "a_c_r0", "a_c_r1", "a_c_r2"}),
        (["a"], "a_c", set()),
        (["a_c"], "a_c", set()),
    ],
)
def test_an_undrain_ends_no_narrower_drain_even_of_a_region_that_came_since(
    apply, cloud, cli, drained, undrained, left
):
    apply(CARD)
    for name in drained:
        cli("inventory", "drain", name)
    apply(CARD.replace("r[0-1]", "r[0-2]"))
    assert (cli("inventory", "undrain", undrained).status, reserved(cloud)) == (0, left)


@pytest.mark.parametrize("wider", ["a", "a_c"])
def test_a_region_that_was_drained_by_itself_outlasts_a_wider_drain(apply, cloud, cli, wider):
    apply(CARD)
    for command, name in (("drain", "a_c_r0"), ("drain", wider), ("undrain", wider)):
        cli("inventory", command, name)
    assert reserved(cloud) == {"a_c_r0"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a_c_r9", "no provider named a_c_r9; did you mean a_c_r"),
        ("b.r0", "inventory apply made neither b.r0 nor anything under it"),
        ("b", "provider-yaml --drained"),
    ],
)
def test_drain_checks_every_name_first(apply, cloud, cli, name, message):
    cloud.reset(sandbox.host("a"), sandbox.fpga_host("b", None))
    apply(CARD)
    result = cli("inventory", "drain", "a", name)
    assert (result.status, reserved(cloud)) == (1, set())
    assert message in result.err


def test_an_empty_name_does_not_pass_for_a_drain(cli):
    result = cli("inventory", "drain", "")
    assert (result.status, result.err) == (1, "NAME is empty; name a host, a device or a region\n")
