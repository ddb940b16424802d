hosts: n1
switches:
  leaf1: 10.90.1.254
  leaf2:
    - 10.90.2.254
    - 10.91.32.0/33
#> error: switches-malformed.yaml, line 6: leaf2: `10.91.32.0/33` is not an IP address or a prefix
#> Suggestion: write each as in 10.90.2.254, 10.91.32.0/24 or fd00:2::/64, in a list with commas
