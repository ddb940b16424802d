# Every uplink is slower than one port, and its rate is configured.
site: {hosts: 16, rack_size: 4, uplink_mbps: 10000}
expect_mbps: 10000
findings: []
says: [every path between racks]
