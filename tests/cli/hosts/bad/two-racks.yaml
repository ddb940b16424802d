hosts:
  - {names: "n[1-4]", rack: r1}
  - {names: "n[4-8]", rack: r2}
#> error: two-racks.yaml, line 3: n4 has another `rack` in an earlier entry
#> Suggestion: take it out of one of them: end its names with !n4
