from prometheus_client import CollectorRegistry, generate_latest

from accel_sched.fpga.keeper import metrics
from accel_sched.fpga.keeper.progress import Progress, Rollout


def test_a_keeper_serves_its_metrics_on_loopback_until_it_is_stopped(start_keeper):
    keeper = start_keeper()
    assert keeper.address.startswith("127.0.0.1:")
    keeper.scrape_until(
        {
            ("keeper_shortfall", "gzip"): 1,
            ("keeper_rollout_regions_left", "gzip", "busy"): 1,
            ("keeper_rollout_regions_left", "gzip", "idle"): 0,
            ("keeper_faulty_regions", "failed"): 0,
            ("keeper_loads_total", "loaded"): 0,
        }
    )
    assert "0 idle and 1 busy regions remain" in keeper.stop()
    assert keeper.process.returncode == 0


def test_a_functions_name_stays_text():
    odd, registry = 'a"} 1\n\x1b', CollectorRegistry()
    registry.register(metrics.Collector(Progress(shortfall={odd: 2}, rollouts={odd: Rollout()})))
    text = generate_latest(registry).decode()
    assert 'accel_sched_keeper_shortfall{name="a\\"} 1\\\\n\\\\x1b"} 2.0\n' in text
    assert "\x1b" not in text


def test_a_port_out_of_range_is_named(cli):
    result = cli("keep", "keep.yaml", "--metrics-port=70000")
    assert (result.status, result.err) == (1, "--metrics-port must be from 0 to 65535\n")
