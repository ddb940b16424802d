hosts: n1
switches:
  leaf1: fd00:1::7
  spine1: fd00::/16
#> error: switches-overlap.yaml, line 4: spine1: `fd00::/16` overlaps `fd00:1::7` of leaf1
#> Suggestion: give each address to one switch; the two ends of a cable each have their own
