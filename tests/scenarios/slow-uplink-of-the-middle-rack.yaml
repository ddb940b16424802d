# Neighbours in different racks nearly all cross this one uplink, so it can pass for a thin spine.
site: {hosts: 10, rack_size: 3, racks_configured: true, uplink_mbps: 25000}
faults:
  - {at: {uplink: 2}, does: {slows_to: 0.31}, direction: both}
findings: ["slow_uplink n[04-06] both"]
