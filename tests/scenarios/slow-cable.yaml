# One of four uplinks of a leaf runs at a fifth of its rate. Every pair is good on most of its flows.
site: {hosts: 16, rack_size: 4, fabric: {names: configured}}
faults:
  - {at: {cable: {lower: {leaf: 2}, upper: {spine: 3}}}, does: {slows_to: 0.2}}
findings: ["slow_uplink n[05-08] leaf2-spine3"]
never_says: [oversubscription, per-flow limit]
