# In company the whole rack reads slow, and the retests across its border all start from its last host.
site: {hosts: 9, rack_size: 3, racks_configured: true, uplink_mbps: 25000}
faults:
  - {at: {host: 3}, does: {slows_to: 0.42}, direction: both}
findings: [slow_host n3 both]
