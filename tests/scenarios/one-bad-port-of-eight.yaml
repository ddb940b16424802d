# 64 GPU hosts with eight rails each, and one bad port among the 512.
site: {hosts: 64, rails: 8, rdma: true, port_mbps: 400000, glitches: 0.002}
faults:
  - {at: {host: 41}, does: {slows_to: 0.5}, rail: 5}
findings: [slow_host n41 both]
says: [n41 on fab5, mlx5_5]
