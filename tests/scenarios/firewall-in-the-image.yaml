# Three hosts were reinstalled from an image with its firewall on. They share one line.
site: {hosts: 10}
faults:
  - {at: {host: 4}, does: firewall, direction: in}
  - {at: {host: 5}, does: firewall, direction: in}
  - {at: {host: 6}, does: firewall, direction: in}
findings: ["blocked n[04-06] in"]
says: [UDP and TCP, port 40000, --ports]
