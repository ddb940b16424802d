# A spine loses packets on all its cables. Every host suffers, and it is one fault.
site: {hosts: 16, rack_size: 4, fabric: {names: configured}}
faults:
  - {at: {switch: {spine: 2}}, does: {loses: 0.02}}
findings: [loss spine2]
