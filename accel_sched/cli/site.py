"""The site's options and catalog, as the scheduler would read them."""

from __future__ import annotations

import argparse
import contextlib
import logging
from collections.abc import Iterator

from oslo_config import cfg

from accel_sched import conf
from accel_sched.catalog import file
from accel_sched.catalog.direct import DirectCatalog
from accel_sched.cli.cloud import Cloud
from accel_sched.clients.glance import Glance
from accel_sched.errors import BadInput, ServiceError
from accel_sched.request.bitstreams import Library
from accel_sched.tools import configuration
from accel_sched.tools.pci import Aliases

LOG = logging.getLogger(__name__)


def config_files(arguments: argparse.Namespace) -> list[str]:
    """Those that the program's global options stand for. None, unless one of them is given."""
    named = [configuration.Argument(*argument) for argument in arguments.config_arguments]
    if named and arguments.default_config:
        raise BadInput("give either --default-config, or --config-file and --config-dir")
    return configuration.scheduler_files(named) if named or arguments.default_config else []


def options(arguments: argparse.Namespace) -> cfg.ConfigOpts.GroupAttr:
    """``[accel_sched]``; the defaults if no configuration is named."""
    site: cfg.ConfigOpts.GroupAttr = configuration.read(config_files(arguments))[conf.GROUP]
    return site


def max_placement_results(arguments: argparse.Namespace) -> int:
    with _nova_options(arguments) as config:
        return int(config.scheduler.max_placement_results)


def aliases(arguments: argparse.Namespace) -> Aliases:
    with _nova_options(arguments) as config:
        return Aliases(config.pci.alias, config.filter_scheduler.pci_in_placement)


def catalog(site: cfg.ConfigOpts.GroupAttr, cloud: Cloud | None) -> DirectCatalog:
    """The catalog file and, unless offline, the cloud's Glance and Cyborg."""
    vocabulary = conf.vocabulary(site)
    from_file = file.read(site.catalog_file, vocabulary) if site.catalog_file else []
    if cloud is None:
        return DirectCatalog(vocabulary, from_file, complete=not site.use_glance)
    glance = Glance(cloud.glance, site.trusted_image_projects) if site.use_glance else None
    return DirectCatalog(vocabulary, from_file, glance, cloud.cyborg)


def library(site: cfg.ConfigOpts.GroupAttr, online: DirectCatalog) -> Library:
    """For a command that is of use without Glance."""
    try:
        return online.library
    except ServiceError as error:
        LOG.warning("showing functions without their names: %s", error)
        return catalog(site, None).library


@contextlib.contextmanager
def _nova_options(arguments: argparse.Namespace) -> Iterator[cfg.ConfigOpts]:
    """A bad value shows only when it is read."""
    files = config_files(arguments)
    try:
        yield configuration.read(files)
    except cfg.Error as error:
        raise BadInput(f"{', '.join(files)}: {error}") from None
