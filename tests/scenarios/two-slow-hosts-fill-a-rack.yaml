# Both hosts of a small rack have bad cables. They are slow to each other too, so the uplink is not to blame.
site: {hosts: 8, rack_size: 2, racks_configured: true}
faults:
  - {at: {host: 3}, does: {slows_to: 0.5}}
  - {at: {host: 4}, does: {slows_to: 0.5}}
findings: [slow_host n3 both, slow_host n4 both]
