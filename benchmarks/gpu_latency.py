"""The time of a request for several GPUs on 250 hosts of eight, as a ratio to each peer's."""

import logging

from accel_sched import sandbox
from accel_sched.sandbox import gpus
from benchmarks.latency import summary, time_request

HOSTS = 250
COUNTS = (1, 2, 4, 8)
ROUNDS = 6

# An untuned placement takes minutes for eight GPUs, so both peers have a tuned one.
SCHEDULERS = {
    "as it comes": (gpus.STOCK, gpus.TUNED_PLACEMENT),
    "tuned": (gpus.TUNED, gpus.TUNED_PLACEMENT),
    "plugin": (gpus.PLUGIN, ""),
}


def main() -> None:
    # Nova warns of a missing group policy for every server with several GPUs.
    logging.getLogger("nova").setLevel(logging.ERROR)
    seconds = {(name, count): [] for name in SCHEDULERS for count in COUNTS}
    turns = list(SCHEDULERS)
    with sandbox.Sandbox() as cloud:
        cloud.reset(*(gpus.gpu_host(f"h{n}", 8) for n in range(HOSTS)))
        for _ in range(ROUNDS):
            for name in turns:
                cloud.restart(*SCHEDULERS[name])
                cloud.delete(cloud.boot(gpus.flavor(1)))
                for count in COUNTS:
                    seconds[name, count].append(time_request(cloud, gpus.flavor(count), 1).wall)
            turns.reverse()
    for count in COUNTS:
        for peer in "as it comes", "tuned":
            ratio = summary(seconds[peer, count], seconds["plugin", count])
            print(f"{count} GPUs, to {peer}: {ratio}")


if __name__ == "__main__":
    main()
