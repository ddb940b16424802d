# No stream gets more than half of a port, and one cable is far slower than that.
site: {hosts: 16, rack_size: 4, flow_mbps: 12000, fabric: {names: configured}}
faults:
  - {at: {cable: {lower: {leaf: 2}, upper: {spine: 3}}}, does: {slows_to: 0.15}}
findings: ["slow_uplink n[05-08] leaf2-spine3"]
