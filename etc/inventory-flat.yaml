# yaml-language-server: $schema=../accel_sched/inventory/schema.json
# For "inventory provider-yaml": the flat model needs the devices of a host to be alike.
version: 1
hosts:
  - name: gpu[01-08]
    devices:
      - name: gpu[0-3]
        type: GPU
        vendor: NVIDIA
        family: A100
        memory: {HBM: 40GiB}
