# Lets the role accel_sched_reader run accel-sched's read-only commands.
# Put it in /etc/nova/policy.d/ where nova-api runs. It opens no write.
#
# The role "reader" alone would not do: every member of every project has it.
accel_sched_read: "rule:context_is_admin or (role:reader and role:accel_sched_reader)"

# For capacity, explain, status and doctor: the aggregates, and which compute nodes are up.
"os_compute_api:os-aggregates:index": "rule:accel_sched_read"
"os_compute_api:os-hypervisors:list-detail": "rule:accel_sched_read"
# For allocation, to find a server by its name. It shows the names of every project's servers.
"os_compute_api:servers:index:get_all_tenants": "rule:accel_sched_read"
