# A rack is cut off for a moment, again and again.
site: {hosts: 16, rack_size: 4}
faults:
  - {at: {uplink: 2}, does: outage, from_second: 10, repeats: {for_seconds: 0.5, every_seconds: 5}}
at_second:
  70: ["loss n[05-08] both"]
findings: ["loss n[05-08] both"]
