# The ports are 400G, and the CPUs give out at a tenth of that. The network gets no blame, and no all-clear.
site: {hosts: 8, port_mbps: 400000, cpu_mbps: 40000}
expect_mbps: 400000
findings: ["untested n[1-8]"]
says: [the CPU was the limit]
