# A spine starts to lose packets while another spine's cable is slow. The slow cable is still there.
site: {hosts: 16, rack_size: 4, fabric: {names: configured}}
faults:
  - {at: {cable: {lower: {leaf: 2}, upper: {spine: 3}}}, does: {slows_to: 0.2}}
  - {at: {switch: {spine: 1}}, does: {loses: 0.03}, direction: in, from_second: 60}
at_second:
  59: ["slow_uplink n[05-08] leaf2-spine3"]
  200: ["slow_uplink n[05-08] leaf2-spine3", "loss spine1"]
findings: ["slow_uplink n[05-08] leaf2-spine3", "loss spine1"]
