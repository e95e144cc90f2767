"""The OpenStack services, and the order in which they come up."""

import contextlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor

from controlplane import backends, identity
from controlplane.api import Api
from controlplane.builds import Builds
from controlplane.cards import CARDS, HOSTS, Cards
from controlplane.computes import Computes
from controlplane.processes import ControlPlaneError, Processes
from controlplane.workspace import APIS

SCHEDULER_WORKERS = 2
CONDUCTOR = "nova-conductor"
# The conductor's configurations, in the order in which their tests run. Each is the options of
# [accel_sched] on which the scheduler must agree with it, or None if it has no seam.
CONDUCTORS = {"stock": None, "seam": {}, "shadow": {"shadow": True}}
NOVA_PASTE = f"{sys.prefix}/etc/nova/api-paste.ini"


class ControlPlane:
    def __init__(self, workspace):
        self.workspace = workspace
        self.processes = Processes(workspace)
        self.api = Api(workspace)
        self.cards = Cards(workspace.cards, workspace.program_calls)
        self.builds = Builds(workspace.builds, workspace.guest_events)
        self._seam_options = None

        workspace.add_cloud("admin", "admin", "admin")
        # Cyborg reads bitstream images through a cloud with this very name.
        workspace.add_cloud("devstack-admin", "admin", "admin")
        self._keystone = self._config("keystone.conf")
        self._glance = self._config("glance-api.conf")
        self._placement = self._config("placement.conf")
        self._nova = self._config("nova.conf")
        self._controller = (
            self._nova,
            self._config("nova-controller.conf", scheduler_workers=SCHEDULER_WORKERS),
        )
        self._cyborg = self._config("cyborg.conf")
        self.computes = Computes(self, self._nova, self._controller)

    def start(self):
        """Start the services that are the same for every test."""
        backends.start(self.workspace, self.processes)
        self._create_schemas()
        self._start_apis()
        identity.create_service_users(self.api, self.workspace)
        identity.create_catalog(self.api, self.workspace)
        self.processes.start("cyborg-conductor", "cyborg-conductor", self._cyborg)

    def stop(self):
        self.processes.stop_all()

    def create_user(self, name, project, *roles):
        identity.create_user(self.api, self.workspace, name, project, *roles)

    def report_devices(self):
        """Have each agent report its cards to Cyborg, and wait until that is done."""
        alive = [host for host in HOSTS if self.processes.is_running(f"cyborg-{host}")]
        requests = [self.cards.report_request(host) for host in alive]
        # In turn, or both would make the same trait at once, and Cyborg would drop one's card.
        for request in requests:
            request.touch()
            self.processes.wait_for(request.name, lambda request=request: not request.exists())

    @contextlib.contextmanager
    def host_down(self, host):
        """Kill a host's services for the length of the block. It tidies up after any evacuation."""
        has_agent = host in HOSTS
        self.computes.stop(host)
        if has_agent:
            self.processes.stop(f"cyborg-{host}")
        self.builds.host_died(host)
        with contextlib.ExitStack() as afterwards:
            afterwards.callback(self.report_devices)
            afterwards.enter_context(self.computes.forced_down(host))
            try:
                yield
            finally:
                if has_agent:
                    self._start_agent(host)
                self.computes.start(host)

    @contextlib.contextmanager
    def conductor(self, name):
        """Run one of CONDUCTORS, and the hosts with FPGAs, for the length of the block.

        A conductor can drop calls even as it stops gently, and a compute would wait minutes for the
        answer, with its heartbeat stopped or its resources locked. So no compute outlives it.
        """
        self._seam_options = CONDUCTORS[name]
        configs = [] if self._seam_options is None else [self.seam_config(**self._seam_options)]
        process = f"{CONDUCTOR}-{name}"
        log = self.processes.log(process)
        log.write_text("")
        self.processes.start(process, CONDUCTOR, *self._controller, *configs)
        self.processes.wait_for(process, lambda: "Starting conductor node" in log.read_text())
        self.computes.start(*HOSTS)
        # An agent needs its host's provider, but not Nova's conductor, so it starts only once.
        if not self.processes.is_running(f"cyborg-{HOSTS[0]}"):
            self._start_agents()
        try:
            yield
        finally:
            self.computes.stop(*HOSTS)
            self.processes.stop(process)

    @contextlib.contextmanager
    def keeper(self, name, *functions, **settings):
        """Run a keeper of these functions for the length of the block, and give its log's path."""
        name = f"keeper-{name}"
        path = self.keep_file(name, *functions, **settings)
        command = "accel-sched", "keep", path, "--interval", "1"
        self.processes.start(name, *command, OS_CLOUD="service")
        try:
            yield self.processes.log(name)
        except BaseException:
            self.processes.stop(name)
            raise
        self.processes.stop_gently(name)

    def keep_file(self, name, *functions, **settings):
        path = self.workspace.etc / f"{name}.yaml"
        path.write_text(json.dumps({"version": 1, "functions": functions, **settings}))
        return str(path)

    @contextlib.contextmanager
    def scheduler(self, name, *, plugin=True, **options):
        """Run nova-scheduler for the length of the block, and give its log's path.

        The options go in ``[accel_sched]``, beside those that the running conductor has.
        """
        if not plugin and self._seam_options is not None:
            raise ControlPlaneError('a test of the stock scheduler needs conductor("stock")')
        name = f"nova-scheduler-{name}"
        log = self.processes.log(name)
        log.write_text("")

        def serving():
            # The first heartbeat ever shows that the queue exists. Requests wait there.
            workers = log.read_text().count("Starting scheduler node")
            return workers == SCHEDULER_WORKERS and self._scheduler_heartbeat()

        configs = self.scheduler_configs(plugin=plugin, **(self._seam_options or {}), **options)
        self.processes.start(name, "nova-scheduler", *configs)
        try:
            self.processes.wait_for(name, serving)
            yield log
        finally:
            self.processes.stop(name)

    def scheduler_configs(self, *, plugin=True, **options):
        if not plugin:
            return self._controller
        return (*self._controller, self._config("plugin.conf", options=_lines(options)))

    def seam_config(self, **options):
        return self._config("seam.conf", options=_lines(options))

    def _scheduler_heartbeat(self):
        services = self.api.compute.get("/os-services?binary=nova-scheduler").json()["services"]
        return services[0]["updated_at"] if services else None

    def _create_schemas(self):
        with ThreadPoolExecutor() as pool:
            nova = pool.submit(self._create_novas_schemas)
            self._create_other_schemas()
            nova.result()

    def _create_other_schemas(self):
        run = self.processes.run
        run("keystone-manage", self._keystone, "db_sync")
        run("keystone-manage", self._keystone, "fernet_setup", *identity.KEY_OWNER)
        run(
            "keystone-manage",
            self._keystone,
            "bootstrap",
            f"--bootstrap-public-url={self.workspace.url('keystone')}/v3",
            f"--bootstrap-region-id={identity.REGION}",
            OS_BOOTSTRAP_PASSWORD=self.workspace.password,
        )
        run("glance-manage", self._glance, "db_sync")
        run("placement-manage", self._placement, "db", "sync")
        run("cyborg-dbsync", self._cyborg, "upgrade")

    def _create_novas_schemas(self):
        run = self.processes.run
        run("nova-manage", *self._controller, "api_db", "sync")
        run("nova-manage", *self._controller, "cell_v2", "map_cell0")
        run("nova-manage", *self._controller, "cell_v2", "create_cell", "--name=cell1")
        run("nova-manage", *self._controller, "db", "sync")

    def _start_apis(self):
        etc = self.workspace.etc
        self.workspace.render("nova-api.conf")
        self._serve("keystone", "keystone.wsgi.api", OS_KEYSTONE_CONFIG_DIR=etc)
        self._serve("glance", "glance.wsgi.api", OS_GLANCE_CONFIG_DIR=etc)
        self._serve("placement", "placement.wsgi.api", OS_PLACEMENT_CONFIG_DIR=etc)
        self._serve("cyborg", "cyborg.wsgi.api", self._cyborg)
        self._serve("neutron", "controlplane.shims.neutron")
        self._serve(
            "nova",
            "nova.wsgi.osapi_compute",
            OS_NOVA_CONFIG_DIR=etc,
            OS_NOVA_CONFIG_FILES=f"{NOVA_PASTE};nova.conf;nova-controller.conf;nova-api.conf",
        )
        for name in APIS:
            url = self.workspace.url(name)
            self.processes.wait_for(name, lambda url=url: self.api.answers(url))

    def _start_agents(self):
        self.cards.set_programming(*CARDS)
        for card in CARDS:
            self.cards.erase(card)
        for host in HOSTS:
            self._start_agent(host)
        self.report_devices()
        self.processes.wait_for("the devices", self._devices_are_in_placement)

    def _start_agent(self, host):
        config = self._config("cyborg-agent.conf", to=f"cyborg-{host}.conf", host=host)
        command = "python", "-m", "controlplane.shims.cyborg_agent", self._cyborg, config
        account = f"openstack:{self.workspace.password}@{self.workspace.address('mariadb')}"
        database = f"mysql+pymysql://{account}/cyborg"
        self.processes.start(f"cyborg-{host}", *command, DATABASE=database)

    def _devices_are_in_placement(self):
        # Cyborg records a device's provider once that has its inventory and traits.
        devices = self.api.accelerator.get("/deployables").json()["deployables"]
        return sum(bool(device["rp_uuid"]) for device in devices) == len(CARDS)

    def _serve(self, name, module, *arguments, **environment):
        self.processes.start(
            f"{name}-api",
            "gunicorn",
            f"--bind={self.workspace.address(name)}",
            "--threads=8",  # Nova and Cyborg call each other back in the middle of a request
            "--timeout=0",  # on a busy machine, importing a service outlasts the default
            "--keep-alive=0",  # or a client may reuse a connection just as it is closed
            "--limit-request-line=0",  # Nova names every listed server in one URL of Neutron's
            "--no-control-socket",
            f"controlplane.shims.wsgi:load({', '.join(map(repr, [module, *arguments]))})",
            **environment,
        )

    def _config(self, template, **values):
        return f"--config-file={self.workspace.render(template, **values)}"


def _lines(options):
    return "\n".join(f"{name} = {value}" for name, value in options.items())
