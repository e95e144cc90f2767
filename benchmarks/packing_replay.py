"""The GPU demand that stock Nova, tuned Nova and the plugin each refuse on one trace.

Every server goes through Nova's scheduler and placement. One that is refused does not come back.
"""

import argparse
import logging

from accel_sched.errors import BadInput
from accel_sched.simulation import local_cloud
from accel_sched.simulation.gpus import files, replay
from accel_sched.simulation.gpus.run import Run

LARGE = 4


def describe(run: Run) -> str:
    large = sum(landing.server.gpus >= LARGE for landing in run.landings)
    refused_large = sum(server.gpus >= LARGE for server in run.refused)
    refused_plain = sum(not server.gpus for server in run.refused)
    return (
        f"{run.scheduler}: refused {run.refused_share:.1%} of {run.asked_gpus} GPUs, "
        f"{refused_large} of {large} servers with {LARGE} or more, and {refused_plain} with none"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fleet", help="a CSV of vcpus, ram and gpus")
    parser.add_argument("servers", help="a CSV of start, end, vcpus, ram and gpus")
    args = parser.parse_args()
    try:
        hosts, servers = files.read_fleet(args.fleet), files.read_trace(args.servers)
    except BadInput as error:
        parser.error(str(error))
    # Nova warns of a missing group policy for every server with several GPUs.
    logging.getLogger("nova").setLevel(logging.ERROR)
    with local_cloud.start() as cloud:
        for scheduler in replay.PLUGIN, replay.TUNED, replay.STOCK:
            print(describe(replay.run(cloud, scheduler, hosts, servers)), flush=True)


if __name__ == "__main__":
    main()
