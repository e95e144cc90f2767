"""The nova.conf lines of docs/start-gpus.rst and docs/gpus.rst, through Nova's own parsers."""

import collections
import itertools
import pathlib
import re

from nova import objects
from nova.compute import pci_placement_translator
from nova.pci import whitelist

from accel_sched.commands.shared.aliases import Aliases
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.groups import ALIAS_KEY

DOCS = pathlib.Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "start-gpus.rst").read_text() + (DOCS / "gpus.rst").read_text()


def values(option):
    return re.findall(f"^ +{option} = (.*)$", PAGE, re.MULTILINE)


def test_they_make_a_board_of_pairs_and_fours_that_the_alias_asks_for(cloud):
    specs = whitelist.Whitelist(values("device_spec"))
    (asked,) = Aliases(values("alias"), in_placement=True).read({ALIAS_KEY: "h100:1"}).groups
    groups = collections.defaultdict(set)
    for address in re.findall('"address": "([^"]+)"', PAGE):
        device = objects.PciDevice(
            address=address, parent_addr=None, vendor_id="10de", product_id="2330"
        )
        tags = specs.get_devspec(device).get_tags()
        provider = pci_placement_translator.PciResourceProvider(address)
        provider.add_parent(device, tags)
        assert {provider.resource_class: 1} == asked.resources
        for link_group in Vocabulary().links_in(*provider.traits):
            groups[link_group].add(address)
    assert sorted(map(len, groups.values())) == [2, 2, 2, 2, 4, 4, 8]
    for one, other in itertools.combinations(sorted(groups.values(), key=len), 2):
        assert one < other or one.isdisjoint(other)
