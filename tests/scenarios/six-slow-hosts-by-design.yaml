# The same hosts, with both speeds configured.
site: {hosts: 8, port_mbps: 100}
expect_mbps: 32
host_mbps: {7: 100, 8: 100}
faults:
  - {at: {host: 1}, does: {slows_to: 0.32}}
  - {at: {host: 2}, does: {slows_to: 0.32}}
  - {at: {host: 3}, does: {slows_to: 0.32}}
  - {at: {host: 4}, does: {slows_to: 0.32}}
  - {at: {host: 5}, does: {slows_to: 0.32}}
  - {at: {host: 6}, does: {slows_to: 0.32}}
findings: []
