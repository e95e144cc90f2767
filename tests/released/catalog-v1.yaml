# An example for [accel_sched] catalog_file. Only "function" is required of an entry.
version: 1
bitstreams:
  - name: gzip
    function: d8424dc4-a4a3-c413-f89e-433683f9040b
    image: 5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11
    region_types: [9926ab6d-6c92-5a68-aabc-a7d84c545738]
  # A second implementation: a region that holds either is warm for function_name:gzip.
  - name: gzip
    function: CUSTOM_FPGA_FUNCTION_XILINX_3AFB
  - name: aes
    function: F7DF405CBD7ACF7222F144B0B93ACD18
