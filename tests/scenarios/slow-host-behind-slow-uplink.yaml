# Half of a rack's uplink is gone, and a host in that rack is slower still. Neither hides the other.
site: {hosts: 16, rack_size: 4}
faults:
  - {at: {uplink: 2}, does: {slows_to: 0.5}}
  - {at: {host: 6}, does: {slows_to: 0.2}, direction: out}
findings: ["slow_uplink n[05-08] both", slow_host n06 out]
