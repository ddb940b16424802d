# A host freezes and comes back by itself. It is lost for a while, and never blocked.
site: {hosts: 8}
faults:
  - {at: {host: 2}, does: freezes, from_second: 30, until_second: 70}
at_second:
  45: [unreachable n2]
  80: []
findings: [unreachable n2]
