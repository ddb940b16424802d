# On the live screen a port drops to a fifth, and someone reseats the cable.
site: {hosts: 8}
faults:
  - {at: {host: 5}, does: {slows_to: 0.2}, direction: in, from_second: 60, until_second: 120}
at_second:
  59: []
  80: [slow_host n5 in]
  119: [slow_host n5 in]
  140: []
  300: []
findings: [slow_host n5 in]
