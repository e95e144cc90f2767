"""The ``[accel_sched]`` options."""

import math
import re

from oslo_config import cfg

from accel_sched.errors import BadInput
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.keys import CARD, LINK
from accel_sched.model.vocabulary import compile_pattern

GROUP = "accel_sched"

OPTS = [
    cfg.FloatOpt(
        "function_weight_multiplier",
        default=100.0,
        help="What a warm region is worth, beside Nova's RAM, CPU, disk and I/O weighers, "
        "which are worth 1 each. A blank region is worth half of it, and a smaller loss from "
        "overwriting a fifth for each halving. Aggregate metadata of this name overrides it.",
    ),
    cfg.FloatOpt(
        "scarcity_weight_multiplier",
        default=10.0,
        help="The most that a host loses for having free accelerators that the server does "
        "not ask for. Keep it below function_weight_multiplier. Aggregate metadata of this "
        "name overrides it.",
    ),
    cfg.FloatOpt(
        "packing_weight_multiplier",
        default=20.0,
        help="The most that a host loses for leaving fewer devices usable than another that is as "
        "warm. The best host leads by half of it. A negative value spreads servers over hosts and "
        "cards, and 0 leaves both to Nova. Aggregate metadata of this name overrides it.",
    ),
    cfg.BoolOpt(
        "shadow",
        default=False,
        help="Only watch. Nova places every server as it would without the plugin, nothing is "
        "written to placement, and the log and the records say what the plugin would have chosen.",
    ),
    cfg.StrOpt(
        "decision_log",
        help="A local file to which every worker appends each decision, as one line of JSON, for "
        "the commands why and report. If it cannot be written, servers go ahead and the log warns.",
    ),
    cfg.StrOpt(
        "statsd_host",
        help="Send counters and timings to statsd at this address or name, over UDP.",
    ),
    cfg.PortOpt("statsd_port", default=8125, min=1, help="The port at statsd_host."),
    cfg.StrOpt(
        "statsd_prefix",
        default="accel_sched",
        regex=r"^[A-Za-z0-9_.-]{1,64}$",
        help="What the name of each statsd metric begins with, before a dot.",
    ),
    cfg.BoolOpt(
        "mark_regions",
        default=True,
        help="Note in placement, as a trait, which image each region is given. Without marks, "
        "servers that share a region are safe only once its function trait has arrived, and two "
        "images of one function cannot be told apart. When off, existing marks are not read, "
        "and the conductor loads nothing on demand.",
    ),
    cfg.StrOpt(
        "catalog_file",
        help="A YAML file of bitstreams, read at start-up and merged with Glance's.",
    ),
    cfg.BoolOpt(
        "use_glance",
        default=True,
        help="Read bitstreams from Glance. Turn it off where catalog_file lists them all.",
    ),
    cfg.ListOpt(
        "trusted_image_projects",
        default=[],
        help="Ids of the projects whose images may name functions and region types. Public "
        "images always may.",
    ),
    cfg.StrOpt(
        "auth_section",
        default="placement",
        help="The section of nova.conf whose credentials read Glance and Cyborg.",
    ),
    cfg.IntOpt(
        "catalog_refresh_interval",
        default=120,
        min=1,
        help="Seconds between background refreshes of known images and device profiles.",
    ),
    cfg.FloatOpt(
        "catalog_wait",
        default=2.0,
        min=0,
        max=60,
        help="Seconds that one request may wait for all of its lookups of images and device "
        "profiles. After that it goes on with what is known, and may miss a warm region.",
    ),
    cfg.ListOpt(
        "function_trait_patterns",
        default=[],
        help="The site's own spellings of function traits, with {id} and perhaps {vendor}: "
        "CUSTOM_ACME_AFU_{id}. Set it for nova-api too, which validates flavors.",
    ),
    cfg.ListOpt(
        "region_trait_patterns",
        default=[],
        help="The site's own spellings of region-type traits, in the same form.",
    ),
    cfg.ListOpt(
        "fpga_resource_classes",
        default=[],
        help="Resource classes that are FPGA regions, beside FPGA and CUSTOM_ACCELERATOR_FPGA.",
    ),
    cfg.ListOpt(
        "accelerator_resource_classes",
        default=[],
        help="Resource classes that are other accelerators, beside PGPU, VGPU, "
        "``CUSTOM_ACCELERATOR_*``, and the PCI devices and the site's own classes below the "
        "compute node that are no NIC, disk, switch or side function of a card. Patterns such as "
        "``CUSTOM_PCI_15B3_*`` may be used.",
    ),
    cfg.ListOpt(
        "ignored_resource_classes",
        default=[],
        help="Resource classes that are no accelerators, such as the site's own class for NICs. "
        "Patterns such as ``CUSTOM_PCI_8086_*`` may be used.",
    ),
    cfg.ListOpt(
        "link_trait_patterns",
        default=[],
        help="The site's own spellings of link-group traits, beside CUSTOM_LINK_GROUP_{id}: "
        "CUSTOM_NVLINK_{id}.",
    ),
    cfg.ListOpt(
        "topology_keys",
        default=[],
        help="Keys of aggregate metadata that say where a host stands, narrowest first: "
        "rack,spine. A batch or a server group with accelerators is then kept together. Set it for "
        "nova-api and nova-conductor too, which read the flavor key others:together:<key>.",
    ),
]

_RESOURCE_CLASS = re.compile("[A-Z][A-Z0-9_]*")
_TOPOLOGY_KEY = re.compile("[A-Za-z0-9_:.-]{1,200}")
_CLASS_PATTERN = re.compile("[A-Z*][A-Z0-9_*?]*")


def list_opts() -> list[tuple[str, list[cfg.Opt]]]:
    return [(GROUP, OPTS)]


def load(config: cfg.ConfigOpts) -> cfg.ConfigOpts.GroupAttr:
    """Register the options and read them all, so that a bad one shows at start-up."""
    config.register_opts(OPTS, GROUP)
    options: cfg.ConfigOpts.GroupAttr = config[GROUP]
    for opt in OPTS:
        try:
            _check(opt.dest, options[opt.dest])
        except (BadInput, ValueError, cfg.Error) as error:
            where = None if isinstance(error, cfg.Error) else config.get_location(opt.dest, GROUP)
            files = where.detail if where else ", ".join(config.config_file)
            raise BadInput(f"{files}: [{GROUP}] {opt.dest}: {error}") from None
    return options


def vocabulary(options: cfg.ConfigOpts.GroupAttr) -> Vocabulary:
    return Vocabulary(
        options.function_trait_patterns,
        options.region_trait_patterns,
        options.fpga_resource_classes,
        options.accelerator_resource_classes,
        options.ignored_resource_classes,
        options.link_trait_patterns,
        options.topology_keys,
    )


def _check(name: str, value: object) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise BadInput(f"{value} is not a finite number")
    if not isinstance(value, list):
        return
    for item in value:
        if name == "topology_keys":
            _check_topology_key(item, value)
        elif name.endswith("_patterns"):
            compile_pattern(item)
        elif name == "fpga_resource_classes" and not _RESOURCE_CLASS.fullmatch(item):
            raise BadInput(f"{item!r} is not a resource class, such as CUSTOM_ACME_FPGA")
        elif name.endswith("_classes") and not _CLASS_PATTERN.fullmatch(item):
            raise BadInput(f"{item!r} is not a resource class or a pattern, like CUSTOM_PCI_8086_*")


def _check_topology_key(key: str, keys: list[str]) -> None:
    """A flavor names these keys in any case, beside link and card."""
    if not _TOPOLOGY_KEY.fullmatch(key):
        raise BadInput(f"{key!r} is not a key of aggregate metadata; write them like rack,spine")
    if key.lower() in (LINK, CARD):
        raise BadInput(f"{key!r} already has a meaning in others:together; use another key")
    if sum(other.lower() == key.lower() for other in keys) > 1:
        raise BadInput(f"{key!r} is listed twice")
