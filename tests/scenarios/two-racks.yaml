# With two racks there is one link between them, and no telling which end is at fault.
site: {hosts: 8, rack_size: 4, racks_configured: true}
faults:
  - {at: {uplink: 2}, does: {slows_to: 0.4}}
findings: ["slow_uplink n[5-8] both"]
says: [the uplink of either]
