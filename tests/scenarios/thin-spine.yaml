# Every uplink is slower than one port. Nothing stands out from its like, so it is a note.
site: {hosts: 16, rack_size: 4, uplink_mbps: 10000}
findings: []
says: [every path between racks]
