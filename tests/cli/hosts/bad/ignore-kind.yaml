hosts: n1
ignore:
  - {kind: idle-power, hosts: n1}
#> error: ignore-kind.yaml, line 3: unknown kind of finding `idle-power`
#> Suggestion: did you mean `idle_power`?
