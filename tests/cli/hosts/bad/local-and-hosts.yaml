hosts: n1
local: 4
#> error: local-and-hosts.yaml, line 2: `local` can't be used with `hosts`: local agents run on this machine, with no login
#> Suggestion: leave one of them out
