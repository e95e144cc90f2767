"""How many GPU servers still fit after plain servers have filled a fleet to 80%."""

import contextlib

from accel_sched import sandbox

HOSTS = 50
HOSTS_PER_GPU_HOST = 10
GPUS_PER_HOST = 4
# All servers are the same size, and this many fill a host.
SERVERS_PER_HOST = 8
VCPUS, RAM = 8, 32768
FILL = 0.8

NO_SCARCITY = sandbox.WEIGHERS + "[accel_sched]\nscarcity_weight_multiplier = 0\n"


def host(number: int) -> sandbox.Provider:
    count = 0 if number % HOSTS_PER_GPU_HOST else GPUS_PER_HOST
    gpus = [sandbox.Provider(f"h{number}.gpu{n}", {"PGPU": 1}) for n in range(count)]
    size = {"vcpus": VCPUS * SERVERS_PER_HOST, "ram": RAM * SERVERS_PER_HOST}
    return sandbox.host(f"h{number}", *gpus, **size)


def gpu_servers_that_fit(cloud: sandbox.Sandbox) -> int:
    cloud.reset(*map(host, range(HOSTS)))
    # One request, because Nova's weighers then follow the usage without reports from computes.
    cloud.boot_many(int(HOSTS * SERVERS_PER_HOST * FILL), {}, vcpus=VCPUS, ram=RAM)
    fitted = 0
    with contextlib.suppress(sandbox.NoValidHost):
        while True:
            cloud.boot({"resources1:PGPU": "1"}, vcpus=VCPUS, ram=RAM)
            fitted += 1
    return fitted


def main() -> None:
    gpus = HOSTS // HOSTS_PER_GPU_HOST * GPUS_PER_HOST
    schedulers = {
        "Stock Nova": sandbox.STOCK,
        "No scarcity": NO_SCARCITY,
        "Plugin": sandbox.WEIGHERS,
    }
    with sandbox.Sandbox() as cloud:
        for name, nova_conf in schedulers.items():
            cloud.restart(nova_conf)
            print(f"{name}: {gpu_servers_that_fit(cloud)} of {gpus} GPUs can be used", flush=True)


if __name__ == "__main__":
    main()
