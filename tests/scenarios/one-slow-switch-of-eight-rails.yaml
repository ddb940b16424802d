# The same hosts. One leaf switch of one rail has a slow uplink.
site: {hosts: 24, rack_size: 6, rails: 8, rdma: true, port_mbps: 400000, glitches: 0.002}
faults:
  - {at: {uplink: 3}, does: {slows_to: 0.5}, rail: 2}
findings: ["slow_uplink n[13-18] both"]
says: [on fab2]
