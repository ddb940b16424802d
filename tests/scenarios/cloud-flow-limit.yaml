# A cloud holds each flow to 5 Gb/s.
site: {hosts: 6, flow_mbps: 5000}
expect_mbps: 25000
findings: []
says: [per-flow limit]
