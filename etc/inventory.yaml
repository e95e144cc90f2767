# yaml-language-server: $schema=../accel_sched/inventory/schema.json
version: 1
hosts:
  # Two hosts that are alike, each with one card of two programmable regions.
  - name: fpga[01-02]
    devices:
      - name: card0
        type: FPGA
        vendor: Intel
        family: Arria 10
        purpose: compute
        memory: {DDR: 8GiB}
        regions:
          - name: r0
            region_type: 9926ab6d-6c92-5a68-aabc-a7d84c545738
            function: d8424dc4-a4a3-c413-f89e-433683f9040b
            programmable: true
          - name: r1
            region_type: 9926ab6d-6c92-5a68-aabc-a7d84c545738
            programmable: true

  - name: mixed01
    devices:
      - name: gpu[0-1]
        type: GPU
        vendor: NVIDIA
        family: A100
        memory: {HBM: 40GiB}
        # An NVLink bridge joins the two.
        link_group: 0
      # A card with one fixed function, which four servers can share.
      - name: nic0
        type: FPGA
        vendor: Xilinx
        purpose: network
        function: 3AFB
        slots: 4
