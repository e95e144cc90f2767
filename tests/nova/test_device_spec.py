"""The nova.conf lines of docs/gpus.rst, through Nova's own parsers."""

import collections
import pathlib
import re

from nova import objects
from nova.compute import pci_placement_translator
from nova.pci import whitelist

from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.tools.pci import KEY, Aliases

PAGE = (pathlib.Path(__file__).parents[2] / "docs" / "gpus.rst").read_text()


def values(option):
    return re.findall(f"^ +{option} = (.*)$", PAGE, re.MULTILINE)


def test_they_make_four_linked_pairs_that_the_alias_asks_for(cloud):
    specs = whitelist.Whitelist(values("device_spec"))
    (asked,) = Aliases(values("alias"), in_placement=True).read({KEY: "a100:1"}).groups
    pairs = collections.defaultdict(set)
    for address in re.findall('"address": "([^"]+)"', PAGE):
        device = objects.PciDevice(
            address=address, parent_addr=None, vendor_id="10de", product_id="20b5"
        )
        tags = specs.get_devspec(device).get_tags()
        provider = pci_placement_translator.PciResourceProvider(address)
        provider.add_parent(device, tags)
        assert {provider.resource_class: 1} == asked.resources
        (link_group,) = Vocabulary().links_in(*provider.traits)
        pairs[link_group].add(address)
    assert list(map(len, pairs.values())) == [2, 2, 2, 2]
