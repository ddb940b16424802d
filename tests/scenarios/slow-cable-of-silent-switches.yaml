# No switch answers a trace, so a slow uplink can be told only by its leaf's hosts.
site: {hosts: 16, rack_size: 4, fabric: {answers: silent}}
faults:
  - {at: {cable: {lower: {leaf: 2}, upper: {spine: 3}}}, does: {slows_to: 0.2}}
findings: ["slow_uplink n[05-08] both"]
never_says: [oversubscription, per-flow limit]
