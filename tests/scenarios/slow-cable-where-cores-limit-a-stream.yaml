# A cable that is faster than one stream can't be told from a good one, and the report says so.
site: {hosts: 16, rack_size: 4, cpu_mbps: 8000, fabric: {names: configured}}
faults:
  - {at: {cable: {lower: {leaf: 2}, upper: {spine: 3}}}, does: {slows_to: 0.8}}
findings: []
says: [a core limits one TCP stream]
