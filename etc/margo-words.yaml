# For "inventory from-margo --words". On the left, what the site's documents say, in any case;
# on the right, the word for the inventory file.
version: 1
types:
  accelerator card: FPGA
  npu: NPU
vendors:
  Xilinx, Inc.: Xilinx
  NVIDIA Corporation: NVIDIA
