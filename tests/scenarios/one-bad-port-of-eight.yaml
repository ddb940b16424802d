# 24 GPU hosts with eight rails each, and one bad port among the 192.
site: {hosts: 24, rails: 8, rdma: true, port_mbps: 400000, glitches: 0.002}
faults:
  - {at: {host: 14}, does: {slows_to: 0.5}, rail: 5}
findings: [slow_host n14 both]
says: [n14 on fab5, mlx5_5]
