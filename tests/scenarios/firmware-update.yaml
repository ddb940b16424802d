# After an update all links are 30% slower. They still match each other, so only the baseline shows it.
site: {hosts: 8}
baseline: true
faults:
  - {at: fabric, does: {slows_to: 0.7}}
findings: ["regression n[1-8]"]
