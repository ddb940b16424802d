# An uplink starts to drop everything, while its link stays up and ECMP keeps using it.
site: {hosts: 16, rack_size: 4, fabric: {names: configured}}
faults:
  - {at: {cable: {lower: {leaf: 2}, upper: {spine: 3}}}, does: outage, from_second: 60, until_second: 200}
at_second:
  59: []
  120: ["blocked n[05-08] leaf2-spine3"]
  199: ["blocked n[05-08] leaf2-spine3"]
  260: []
findings: ["blocked n[05-08] leaf2-spine3"]
