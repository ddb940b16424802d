# All four uplinks of one leaf are slow. They are one fault, and not four.
site: {hosts: 16, rack_size: 4, fabric: {names: configured}}
faults:
  - {at: {switch: {leaf: 2}}, does: {slows_to: 0.2}}
findings: ["slow_uplink n[05-08] leaf2"]
never_says: [oversubscription, per-flow limit]
