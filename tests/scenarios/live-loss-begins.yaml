# A host begins to lose packets in mid-run. Its rates drop first, but it is not a slow host.
site: {hosts: 16}
faults:
  - {at: {host: 11}, does: {loses: 0.02}, direction: in, from_second: 40, until_second: 100}
at_second:
  60: [loss n11 in]
  120: []
  200: []
findings: [loss n11 in]
