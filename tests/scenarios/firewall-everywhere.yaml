# No probe gets through anywhere.
site: {hosts: 6}
faults:
  - {at: fabric, does: firewall}
findings: ["blocked n[1-6]"]
