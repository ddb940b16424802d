# Six hosts share an uplink of two ports. That is the design, and no fault; but it hides no slow host either.
site: {hosts: 24, rack_size: 6, racks_configured: true, uplink_mbps: 50000}
faults:
  - {at: {host: 20}, does: {slows_to: 0.7}, direction: out}
findings: [slow_host n20 out]
says: [oversubscription]
