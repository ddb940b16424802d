# A host loses everything for half a second in every five, with its link up. Then that stops.
site: {hosts: 16, rails: 2}
faults:
  - {at: {host: 4}, does: outage, rail: 1, from_second: 3, until_second: 60, repeats: {for_seconds: 0.5, every_seconds: 5}}
at_second:
  60: [loss n04 both]
  130: []
findings: [loss n04 both]
says: [short outages]
