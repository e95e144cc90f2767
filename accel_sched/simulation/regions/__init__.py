"""Servers with FPGA functions: how many each scheduler makes wait for programming."""
