# A slow uplink and a slow host in another rack are two faults.
site: {hosts: 16, rack_size: 4, fabric: {names: configured}}
faults:
  - {at: {cable: {lower: {leaf: 2}, upper: {spine: 3}}}, does: {slows_to: 0.2}}
  - {at: {host: 14}, does: {slows_to: 0.4}, direction: out}
findings: ["slow_uplink n[05-08] leaf2-spine3", slow_host n14 out]
never_says: [oversubscription, per-flow limit]
