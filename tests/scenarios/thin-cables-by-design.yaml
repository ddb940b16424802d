# Every uplink is slower than a host's port, and several streams together fill the port.
site: {hosts: 16, rack_size: 4, fabric: {names: configured, cable_mbps: 10000}}
findings: []
