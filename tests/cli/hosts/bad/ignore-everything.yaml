hosts: n1
ignore:
  - {}
#> error: ignore-everything.yaml, line 3: the rule names no kind of finding
#> Suggestion: write it as in {kind: idle_power, hosts: node07}
