hosts: n1
switches:
  - leaf1: 10.90.1.254
#> error: switches-list.yaml, line 3: `switches` must give each switch's name and its addresses
#> Suggestion: indent a line for each switch, with no dash, as in leaf2: [10.90.2.254, 10.91.32.0/24]
