# Every uplink is slower than one port. No rack stands out, so the whole rail is named.
site: {hosts: 16, rack_size: 4, uplink_mbps: 10000}
findings: ["slow_fabric n[01-16]"]
says: [every path between racks, slower by design]
