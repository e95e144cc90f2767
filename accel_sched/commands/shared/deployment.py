"""What the global options name: the scheduler's configuration, and the cloud."""

from __future__ import annotations

import argparse
import collections
import copy
import functools
import importlib.util
import logging
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from keystoneauth1 import adapter, exceptions
from oslo_config import cfg

from accel_sched import conf
from accel_sched.clients import endpoints
from accel_sched.clients.compute import Compute
from accel_sched.clients.cyborg import Cyborg
from accel_sched.clients.rest import Service
from accel_sched.commands.shared import configuration, extras, on_demand
from accel_sched.commands.shared.aliases import Aliases
from accel_sched.errors import BadInput, ServiceError
from accel_sched.fpga.bitstreams import Library
from accel_sched.fpga.catalog import file
from accel_sched.fpga.catalog.direct import DirectCatalog
from accel_sched.fpga.catalog.glance import Glance
from accel_sched.fpga.keeper.snapshot import Site
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.text import printable

if TYPE_CHECKING:
    from accel_sched.nova.databases import Databases
    from accel_sched.nova.dry_run import Scheduler

LOG = logging.getLogger(__name__)

# Seconds, unless clouds.yaml sets api_timeout.
TIMEOUT = 60

_DATABASE = "api_database", "connection"
_REPEATED_ALIAS = (
    "Two files have the line alias = %s, which is counted once. If one service reads both files, "
    "remove it from one, or Nova refuses every alias."
)


class Apis(NamedTuple):
    """The services that the scheduler's credentials reach, as well as an operator's."""

    placement: RegionPlacement
    glance: Service
    cyborg: Service


class Deployment:
    """Each part is read when a command first needs it."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._has_configured_nova = False
        self.names_a_cloud = bool(arguments.os_cloud or os.environ.get("OS_AUTH_URL"))

    @functools.cached_property
    def cloud(self) -> Cloud:
        return Cloud(self._arguments.os_cloud)

    @functools.cached_property
    def config_files(self) -> list[str]:
        """There are none unless one of the global options asks for them."""
        named = [configuration.Argument(*pair) for pair in self._arguments.config_arguments]
        if named and self._arguments.default_config:
            raise BadInput("give either --default-config, or --config-file and --config-dir")
        is_asked = named or self._arguments.default_config
        return configuration.scheduler_files(named) if is_asked else []

    @property
    def options(self) -> cfg.ConfigOpts.GroupAttr:
        """This is ``[accel_sched]``, or its defaults if no configuration is named."""
        options: cfg.ConfigOpts.GroupAttr = self._config[conf.GROUP]
        return options

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return conf.vocabulary(self.options)

    @functools.cached_property
    def aliases(self) -> Aliases:
        """Two ``--config-file`` may be of two services, so a line that both have counts once."""
        in_placement = self.nova_option("filter_scheduler", "pci_in_placement")
        together = Aliases(self.nova_option("pci", "alias"), in_placement)
        arguments = self._arguments.config_arguments
        named = [path for path, is_directory in arguments if not is_directory]
        repeated = configuration.repeated_aliases(named)
        lines = collections.Counter(together.lines) - collections.Counter(repeated)
        apart = Aliases(list(lines.elements()), in_placement)
        if repeated and len(together.verdict.refused) > len(apart.verdict.refused):
            LOG.warning(_REPEATED_ALIAS, printable(repeated[0]))
        return apart

    @functools.cached_property
    def on_demand(self) -> on_demand.Setup:
        drivers = self.nova_option(configuration.NOTIFICATIONS, "driver")
        return on_demand.read(self.config_files, drivers, self.options)

    def nova_option(self, section: str, name: str) -> Any:
        try:
            return self._config[section][name]
        except cfg.Error as error:  # A bad value shows only when it is read.
            raise BadInput(f"{', '.join(self.config_files)}: {error}") from None

    @functools.cached_property
    def names_databases(self) -> bool:
        settings = (
            setting for path in self.config_files for setting in configuration.settings_in(path)
        )
        return any((section.lower(), name) == _DATABASE for section, name, _ in settings)

    @property
    def reads_databases(self) -> bool:
        return self.names_databases and bool(importlib.util.find_spec("nova"))

    def load_databases(self) -> Databases:
        """This needs Nova, and files that name its databases."""
        with extras.loading_nova():
            from accel_sched.nova import databases, dry_run

            if not self._has_configured_nova:
                configuration.parse(dry_run.CONF, self.config_files)
                dry_run.CONF.set_override("alias", self.aliases.lines, "pci")
                dry_run.connect()
                self._has_configured_nova = True
            return databases.Databases()

    def load_scheduler(self) -> Scheduler:
        """Read Nova's hosts afresh."""
        databases = self.load_databases()
        with extras.loading_nova():
            from accel_sched.nova import dry_run

            return dry_run.Scheduler(databases, self.options.topology_keys)

    @functools.cached_property
    def servers(self) -> Compute | Databases:
        """Return where to look up a server."""
        is_for_api = self.names_a_cloud or not self.reads_databases
        return self.cloud.nova if is_for_api else self.load_databases()

    @functools.cached_property
    def apis(self) -> Apis:
        """Unless a cloud is named, these use nova.conf's credentials once Nova has read those."""
        if self.names_a_cloud or not self._has_configured_nova:
            return self.cloud.apis
        from accel_sched.nova import dry_run, placement

        conf.load(dry_run.CONF)
        glance, cyborg = (endpoints.service(dry_run.CONF, name) for name in ("glance", "cyborg"))
        return Apis(RegionPlacement(placement.service()), glance, cyborg)

    def catalog(
        self, offline: bool = False, assumed_keys: Sequence[str] = (), apis: Apis | None = None
    ) -> DirectCatalog:
        """Each call makes a new catalog, which remembers what it reads of Glance and Cyborg.

        It reads flavors as if ``assumed_keys`` were among the topology keys.
        """
        options, vocabulary = self.options, copy.copy(self.vocabulary)
        vocabulary.topology_keys += tuple(assumed_keys)
        from_file = file.read(options.catalog_file, vocabulary) if options.catalog_file else []
        if offline:
            return DirectCatalog(vocabulary, from_file, complete=not options.use_glance)
        apis = apis or self.cloud.apis
        glance = Glance(apis.glance, options.trusted_image_projects)
        return DirectCatalog(
            vocabulary,
            from_file,
            glance if options.use_glance else None,
            apis.cyborg,
            placement=apis.placement,
        )

    def library_or_file(self, catalog: DirectCatalog) -> Library:
        """If Glance fails, warn and go on with the catalog file alone."""
        try:
            return catalog.library
        except ServiceError as error:
            LOG.warning("showing functions without their names: %s", error)
            return self.catalog(offline=True).library

    def site(self) -> Site:
        vocabulary, cloud = self.vocabulary, self.cloud
        cyborg, glance = Cyborg(cloud.cyborg), Glance(cloud.glance)
        return Site(cloud.placement, cyborg, glance, cloud.nova, vocabulary)

    @functools.cached_property
    def _config(self) -> cfg.ConfigOpts:
        return configuration.read(self.config_files)


class Cloud:
    def __init__(self, name: str | None) -> None:
        extras.require("client")
        import openstack.config
        import openstack.exceptions
        import yaml

        try:
            self._region = openstack.config.OpenStackConfig().get_one(cloud=name)
            self._session = self._region.get_session()
        except exceptions.MissingRequiredOptions as error:
            raise BadInput(f"name a cloud with --os-cloud or OS_* variables: {error}") from None
        except (
            exceptions.ClientException,
            openstack.exceptions.SDKException,
            yaml.YAMLError,
            AttributeError,  # An entry that is empty, or no mapping.
            TypeError,
        ) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise BadInput(printable(f"{cause}. Check clouds.yaml, and its indentation.")) from None
        self._session.timeout = self._session.timeout or TIMEOUT
        placement = self._service("placement", "placement")
        self.placement = RegionPlacement(placement)
        self.nova = Compute(self._service("Nova", "compute"))
        self.glance = self._service("Glance", "image", endpoints.VERSION_PATH)
        self.cyborg = self._service("Cyborg", "accelerator", endpoints.VERSION_PATH)
        self.keystone = self._service("Keystone", "identity", "/v3")
        self.apis = Apis(self.placement, self.glance, self.cyborg)
        placement.sign_in()

    def _service(self, name: str, service_type: str, version_path: str = "") -> Service:
        client = adapter.Adapter(
            self._session,
            service_type=service_type,
            interface=self._region.get_interface(service_type),
            region_name=self._region.get_region_name(service_type),
            endpoint_override=self._region.get_endpoint(service_type),
        )
        return Service(name, client, version_path)
