network: ib0
#> error: no-hosts.yaml has no hosts
#> Suggestion: list them under `hosts:`, or name them with -w
