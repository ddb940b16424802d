# Only two hosts reach their ports' speed, and only with each other. Their rack's uplink is not to blame.
site: {hosts: 8, rack_size: 2, racks_configured: true, port_mbps: 100}
faults:
  - {at: {host: 1}, does: {slows_to: 0.32}}
  - {at: {host: 2}, does: {slows_to: 0.32}}
  - {at: {host: 3}, does: {slows_to: 0.32}}
  - {at: {host: 4}, does: {slows_to: 0.32}}
  - {at: {host: 5}, does: {slows_to: 0.32}}
  - {at: {host: 6}, does: {slows_to: 0.32}}
findings: [slow_host n1 both, slow_host n2 both, slow_host n3 both, slow_host n4 both, slow_host n5 both, slow_host n6 both]
says: [give each host its expect_bandwidth]
