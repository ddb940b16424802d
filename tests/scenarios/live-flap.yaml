# A link drops for two seconds. The probes that it swallowed are not a second finding.
site: {hosts: 8}
faults:
  - {at: {host: 4}, does: cable_out, from_second: 30, until_second: 32}
at_second:
  40: [flap n4]
  150: []
findings: [flap n4]
