# Every switch port came up at half the rate that was ordered, and one host is slower again.
site: {hosts: 10, port_mbps: 100000}
expect_mbps: 100000
faults:
  - {at: fabric, does: {slows_to: 0.5}}
  - {at: {host: 7}, does: {slows_to: 0.2}, direction: in}
findings: ["slow_fabric n[01-10]", slow_host n07 in]
