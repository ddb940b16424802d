hosts:
  - {names: "n[1-4]", rack: r1}
  - {names: "n[4-8]", rack: r2}
#> error: two-racks.yaml, line 3: n4 has a different `rack` in an earlier entry
#> Suggestion: remove it from one of the entries: end that entry's names with !n4
