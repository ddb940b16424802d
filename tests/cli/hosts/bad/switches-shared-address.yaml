hosts: n1
switches:
  leaf1: 10.90.1.254
  leaf2: [10.90.2.254, 10.90.1.254]
#> error: switches-shared-address.yaml, line 4: leaf2: `10.90.1.254` is also given to leaf1
#> Suggestion: give each address to one switch; the two ends of a cable each have their own
