# Every pair on every rail reaches 95 Gb/s through 400 Gb/s ports, and no rate is configured.
site: {hosts: 4, rails: 3, rdma: true, port_mbps: 400000}
faults:
  - {at: fabric, does: {slows_to: 0.25}}
findings: ["slow_fabric n[1-4]", "slow_fabric n[1-4]", "slow_fabric n[1-4]"]
says: [the ports can carry 400 Gb/s]
