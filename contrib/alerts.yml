# Example alert rules for `fabtop serve`, scraped as the job "fabtop".
# fabtop confirms a finding before it reports one, so the waits only allow for reboots and repairs.
groups:
  - name: fabtop
    rules:
      - alert: FabtopNotScraped
        expr: up{job="fabtop"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "fabtop at {{ $labels.instance }} does not answer, so nothing watches the fabric"

      # With no findings, this is the only sign that the fabric is not being tested.
      # On a small --budget the first sweep may take hours, which is no fault.
      - alert: FabtopNoVerdict
        expr: fabtop_verdict_incomplete{reason!="first_sweep"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "fabtop at {{ $labels.instance }} can't tell whether the fabric is healthy: {{ $labels.reason }}"

      - alert: FabtopHostCutOff
        expr: fabtop_finding_active{kind=~"unreachable|link_down|link_missing|blocked|gpu_lost", switch=""} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} on {{ $labels.host }} {{ $labels.port }}"

      - alert: FabtopLinkFault
        expr: fabtop_finding_active{kind=~"slow_host|slow_link|loss|latency|mtu|link_degraded|link_errors|regression", switch=""} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} on {{ $labels.host }} {{ $labels.port }}"

      # A cable or a switch has no label `host`.
      - alert: FabtopSwitchFault
        expr: fabtop_finding_active{switch!=""} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} on {{ if $labels.peer }}the cable from {{ $labels.switch }} to {{ $labels.peer }}{{ else }}the switch {{ $labels.switch }}{{ end }}"

      # These name many hosts at once, and are one alert.
      - alert: FabtopFabricFault
        expr: count by (instance, kind, network) (fabtop_finding_active{kind=~"slow_uplink|slow_fabric|untested", switch=""} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} on {{ $labels.network }}, for {{ $value }} hosts"

      - alert: FabtopPortFlapping
        expr: increase(fabtop_port_flaps_total[1h]) > 1.5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} {{ $labels.port }} has lost its link more than once in an hour"

      - alert: FabtopIdlePower
        expr: fabtop_finding_excess_watts > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.host }} idles {{ $value | printf "%.0f" }} W over its peers'
