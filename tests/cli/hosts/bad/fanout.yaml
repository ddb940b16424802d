hosts: n1
fanout: 0
#> error: fanout.yaml, line 2: fanout: `0` is not valid: 0 is not in 1..=65535
#> Suggestion: see --fanout in `fabtop --help`
