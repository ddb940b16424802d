# For `promtool test rules`.
rule_files: [../../../contrib/alerts.yml]
tests:
  - name: a slow host alerts while it stands, and an uplink is one alert for all its hosts
    interval: 1m
    input_series:
      - series: 'fabtop_finding_active{kind="slow_host",host="n3",port="ib0"}'
        values: 1x20 0x10
      - series: 'fabtop_finding_active{kind="slow_uplink",host="n1",network="ib0"}'
        values: 1x30
      - series: 'fabtop_finding_active{kind="slow_uplink",host="n2",network="ib0"}'
        values: 1x30
    alert_rule_test:
      - eval_time: 15m
        alertname: FabtopLinkFault
        exp_alerts:
          - exp_labels: {severity: warning, kind: slow_host, host: n3, port: ib0}
            exp_annotations: {summary: slow_host on n3 ib0}
      - eval_time: 25m
        alertname: FabtopLinkFault
        exp_alerts: []
      - eval_time: 15m
        alertname: FabtopFabricFault
        exp_alerts:
          - exp_labels: {severity: warning, kind: slow_uplink, network: ib0}
            exp_annotations: {summary: "slow_uplink on ib0, for 2 hosts"}

  - name: a cable or a switch is one alert, and no host's
    interval: 1m
    input_series:
      - series: 'fabtop_finding_active{kind="slow_uplink",switch="leaf2",peer="spine3"}'
        values: 1x30
      - series: 'fabtop_finding_active{kind="loss",switch="spine1"}'
        values: 1x30
      - series: 'fabtop_finding_active{kind="blocked",switch="spine2",peer="core1"}'
        values: 1x30
    alert_rule_test:
      - eval_time: 15m
        alertname: FabtopSwitchFault
        exp_alerts:
          - exp_labels: {severity: warning, kind: slow_uplink, switch: leaf2, peer: spine3}
            exp_annotations: {summary: slow_uplink on the cable from leaf2 to spine3}
          - exp_labels: {severity: warning, kind: loss, switch: spine1}
            exp_annotations: {summary: loss on the switch spine1}
          - exp_labels: {severity: warning, kind: blocked, switch: spine2, peer: core1}
            exp_annotations: {summary: blocked on the cable from spine2 to core1}
      - {eval_time: 15m, alertname: FabtopHostCutOff, exp_alerts: []}
      - {eval_time: 15m, alertname: FabtopLinkFault, exp_alerts: []}
      - {eval_time: 15m, alertname: FabtopFabricFault, exp_alerts: []}

  - name: one lost link is no flapping, and two are
    interval: 1m
    input_series:
      - series: 'fabtop_port_flaps_total{host="n1",port="ib0"}'
        values: 0x10 1x50
      - series: 'fabtop_port_flaps_total{host="n2",port="ib0"}'
        values: 0x10 1x10 2x40
    alert_rule_test:
      - eval_time: 1h
        alertname: FabtopPortFlapping
        exp_alerts:
          - exp_labels: {severity: warning, host: n2, port: ib0}
            exp_annotations: {summary: n2 ib0 has lost its link more than once in an hour}

  - name: an incomplete verdict alerts when it lasts, and a long first sweep does not
    interval: 1m
    input_series:
      - series: 'fabtop_verdict_incomplete{instance="head1",reason="no_latency"}'
        values: 1x60
      - series: 'fabtop_verdict_incomplete{instance="head2",reason="first_sweep"}'
        values: 1x60
    alert_rule_test:
      - eval_time: 10m
        alertname: FabtopNoVerdict
        exp_alerts: []
      - eval_time: 1h
        alertname: FabtopNoVerdict
        exp_alerts:
          - exp_labels: {severity: warning, instance: head1, reason: no_latency}
            exp_annotations: {summary: "fabtop at head1 can't tell whether the fabric is healthy: no_latency"}
