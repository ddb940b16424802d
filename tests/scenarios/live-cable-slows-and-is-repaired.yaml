# On the live screen an uplink drops to a fifth, and someone replaces it.
site: {hosts: 16, rack_size: 4, fabric: {names: configured}}
faults:
  - {at: {cable: {lower: {leaf: 2}, upper: {spine: 3}}}, does: {slows_to: 0.2}, from_second: 60, until_second: 200}
at_second:
  59: []
  150: ["slow_uplink n[05-08] leaf2-spine3"]
  199: ["slow_uplink n[05-08] leaf2-spine3"]
  260: []
  400: []
findings: ["slow_uplink n[05-08] leaf2-spine3"]
never_says: [oversubscription, per-flow limit]
