"""Hosts, requests, options and decisions. This imports nothing else of ours."""
