"""The lines of nova.conf that a sandbox's scheduler starts with."""

STOCK = ""
WEIGHERS = """
[filter_scheduler]
weight_classes = nova.scheduler.weights.all_weighers,accel_sched.all_weighers
"""
# Naming the filter beside the weighers changes nothing.
FULL = f"""{WEIGHERS}
available_filters = nova.scheduler.filters.all_filters
available_filters = accel_sched.all_filters
enabled_filters = ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,\
ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter,AcceleratorFilter
"""

# What every sandbox needs; ``url`` is its placement's.
BASE = """
[DEFAULT]
my_ip = 127.0.0.1
transport_url = fake:/
# No compute service sends heartbeats here.
service_down_time = 31536000
[database]
sqlite_synchronous = false
[filter_scheduler]
track_instance_changes = false
[placement]
auth_type = admin_token
token = admin
endpoint = {url}
endpoint_override = {url}
[accel_sched]
use_glance = false
# A scheduler that has been replaced must not go on calling services.
catalog_refresh_interval = 31536000
"""
