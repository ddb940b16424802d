# Each flow is held to 2 Gb/s, so 16 streams can't fill 100. That is a lower bound, and no slow fabric.
site: {hosts: 6, port_mbps: 100000, flow_mbps: 2000}
expect_mbps: 100000
findings: ["untested n[1-6]"]
says: [16 TCP streams were too few]
