# All racks share a subnet, and one of the four members of a rack's LAG is slow.
site: {hosts: 16, rack_size: 4, fabric: {layer_2: true, spines: 1, parallel_cables: 4}}
faults:
  - {at: {cable: {lower: {leaf: 2}, upper: {spine: 1}, parallel: 2}}, does: {slows_to: 0.2}}
findings: ["slow_uplink n[05-08] both"]
never_says: [oversubscription, per-flow limit]
