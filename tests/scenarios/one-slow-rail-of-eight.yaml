# The same hosts, with one switch for each rail. One of those is slow throughout; only the other rails show that.
site: {hosts: 24, rails: 8, rdma: true, port_mbps: 400000, glitches: 0.002}
faults:
  - {at: fabric, does: {slows_to: 0.5}, rail: 6}
findings: ["slow_fabric n[01-24]"]
says: [on fab6, other rails]
