hosts: n1
transport: rmda
#> error: transport.yaml, line 2: transport: unknown value `rmda`
#> Suggestion: did you mean `rdma`?
