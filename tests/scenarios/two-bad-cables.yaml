# One uplink is slow and another loses packets. Reverse DNS knows the switches.
site: {hosts: 16, rack_size: 4, fabric: {names: dns}}
faults:
  - {at: {cable: {lower: {leaf: 2}, upper: {spine: 3}}}, does: {slows_to: 0.2}}
  - {at: {cable: {lower: {leaf: 4}, upper: {spine: 1}}}, does: {loses: 0.03}}
findings: ["slow_uplink n[05-08] leaf2-spine3", "loss n[13-16] leaf4-spine1"]
never_says: [oversubscription, per-flow limit]
