# Lets the role accel_sched_reader run accel-sched's read-only commands.
# Put it in /etc/placement/policy.d/. It opens no write.
#
# The role "reader" alone would not do: every member of every project has it.
accel_sched_read: "role:admin or role:service or (role:reader and role:accel_sched_reader)"

"placement:allocation_candidates:list": "rule:accel_sched_read"
"placement:allocations:list": "rule:accel_sched_read"
"placement:resource_classes:list": "rule:accel_sched_read"
"placement:resource_providers:allocations:list": "rule:accel_sched_read"
"placement:resource_providers:inventories:list": "rule:accel_sched_read"
"placement:resource_providers:list": "rule:accel_sched_read"
"placement:resource_providers:show": "rule:accel_sched_read"
"placement:resource_providers:traits:list": "rule:accel_sched_read"
"placement:resource_providers:usages": "rule:accel_sched_read"
"placement:traits:list": "rule:accel_sched_read"
