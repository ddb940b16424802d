# Three old hosts have slower cards, and the hosts file says so.
site: {hosts: 9, port_mbps: 100000}
expect_mbps: 100000
host_mbps: {1: 25000, 2: 25000, 8: 25000}
faults:
  - {at: {host: 1}, does: {slows_to: 0.25}}
  - {at: {host: 2}, does: {slows_to: 0.25}}
  - {at: {host: 8}, does: {slows_to: 0.25}}
findings: []
